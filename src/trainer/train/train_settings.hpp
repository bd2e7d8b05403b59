// Holds all the settings of a training run, after they have been checked.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fermata/checkpoint.hpp"
#include "fermata/schedule.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/data/encoding.hpp"
#include "trainer/data/vocabulary_builder.hpp"
#include "trainer/marian/decoder_config.hpp"
#include "trainer/marian/option_values.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/model/optimizer.hpp"
#include "trainer/train/divergence.hpp"
#include "trainer/train/training_log.hpp"
#include "trainer/validation/validation_config.hpp"

namespace fermata::trainer {

struct AlignmentLossConfig {
  double weight = 0;
  bool scaled = false;  ///< The loss is scaled as if the batch had as many links as labels.
};

struct TrainSettings {
  Path model;
  Path storeFolder;
  Path corpusFolder;
  std::string mirror;  ///< It is empty if there is none.
  std::optional<std::chrono::milliseconds> mirrorTimeout;
  Path pretrainedModel;    ///< It may be empty.
  bool overwrite = false;  ///< If it is set, no numbered models are kept.
  bool acceptNewData = false;
  bool startAfresh = false;  ///< Start a new run, even if there is a saved one.
  bool readOnly = false;     ///< The model's folder or store can't be written.
  /// Standard input is a regular file, and there is no --after. The run reads the file once, and a
  /// later start may bring a new file.
  bool endsWithInput = false;
  std::uint64_t seed = 0;  ///< 0 means that a seed is drawn at random.

  VocabularyFiles vocabularies;
  VocabularyRecipe vocabularyRecipe;
  CorpusConfig corpus;
  std::array<double, 2> samplingAlphas{};  ///< For each side, 0 turns subword sampling off.
  BatchingConfig batching;        ///< The limits that follow from `workspace` are filled in later.
  std::optional<int> batchParts;  ///< By default, the run keeps its saved count.
  /// The memory that batches must fit, in MiB. Below 0, it is how much of the device's memory to
  /// leave free.
  std::optional<int> workspace;
  ModelConfig architecture;  ///< The sizes of the vocabularies are filled in later.
  Regularisation regularisation;
  AlignmentLossConfig alignmentLoss;
  OptimizerConfig optimizer;
  bool skipsNonFiniteUpdates = false;
  std::optional<DivergenceConfig> divergence;
  Schedule schedule;
  StoreOptions store;  ///< Only its retention, lanes and snapshots are set.
  DisplayConfig display;
  ValidationConfig validation;
  std::optional<bool> marianNormGradient;  ///< By default, the run keeps its saved choice.

  /// The options that give the cursor its meaning.
  OptionValues orderOptions;
  std::string optionsYaml;   ///< The content of MODEL.yml.
  std::string defaultsYaml;  ///< What that file would hold if no option were given.
  DecoderConfig decoder;
};

}  // namespace fermata::trainer
