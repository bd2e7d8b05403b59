#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "fermata/schedule.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/data/corpus.hpp"
#include "trainer/model/config.hpp"
#include "trainer/model/optimizer.hpp"
#include "trainer/train/facts.hpp"
#include "trainer/train/meter.hpp"

namespace fermata::trainer {

/// All that a training run is told, already checked.
struct TrainSettings {
  Path model;
  Path pretrainedModel;    ///< May be empty.
  bool overwrite = false;  ///< No numbered models.
  bool acceptNewData = false;
  std::uint64_t seed = 0;  ///< 0 draws one.

  std::array<Path, 2> vocabularies;
  std::array<int, 2> vocabularySizes{};  ///< 0 for the file's own.
  CorpusConfig corpus;
  BatchingConfig batching;
  ModelConfig architecture;  ///< Still without its vocabulary sizes.
  Regularisation regularisation;
  OptimizerConfig optimizer;
  Schedule schedule;
  DisplayConfig display;

  /// The options that give the cursor its meaning.
  Facts orderOptions;
  /// The content of MODEL.yml and MODEL.decoder.yml.
  std::string optionsYaml;
  std::string decoderYaml;
};

}  // namespace fermata::trainer
