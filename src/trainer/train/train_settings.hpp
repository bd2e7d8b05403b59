#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fermata/schedule.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/data/encoding.hpp"
#include "trainer/data/vocabulary_builder.hpp"
#include "trainer/marian/decoder_config.hpp"
#include "trainer/marian/option_values.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/model/optimizer.hpp"
#include "trainer/train/training_log.hpp"
#include "trainer/validation/validation_config.hpp"

namespace fermata::trainer {

/// All that a training run is told, already checked.
struct TrainSettings {
  Path model;
  Path pretrainedModel;    ///< May be empty.
  bool overwrite = false;  ///< No numbered models.
  bool acceptNewData = false;
  bool startAfresh = false;  ///< Whatever is saved.
  bool readOnly = false;     ///< The model's folder or store can't be written.
  /// A file on standard input, with no --after: it is read once, and a new one after that.
  bool endsWithInput = false;
  std::uint64_t seed = 0;  ///< 0 draws one.

  VocabularyFiles vocabularies;
  VocabularyRecipe vocabularyRecipe;
  CorpusConfig corpus;
  BatchingConfig batching;  ///< Still without what follows from the workspace.
  /// In MiB, if batches are to fit it. Below 0, it is what to leave of the device's memory.
  std::optional<int> workspace;
  ModelConfig architecture;  ///< Still without its vocabulary sizes.
  Regularisation regularisation;
  OptimizerConfig optimizer;
  Schedule schedule;
  DisplayConfig display;
  ValidationConfig validation;
  std::optional<bool> marianNormGradient;  ///< By default, as the run has had it.

  /// The options that give the cursor its meaning.
  OptionValues orderOptions;
  std::string optionsYaml;  ///< The content of MODEL.yml.
  DecoderConfig decoder;
};

}  // namespace fermata::trainer
