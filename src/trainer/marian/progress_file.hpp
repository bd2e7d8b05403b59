#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "fermata/schedule.hpp"
#include "trainer/marian/option_values.hpp"
#include "trainer/train/training_log.hpp"
#include "trainer/validation/best_scores.hpp"

namespace fermata::trainer {

/// All of a run's state but its tensors.
struct TrainingState {
  Progress progress;
  std::uint64_t batchesInEpoch = 0;
  Tallies tallies;
  BestScores bestScores;

  /// Marian's files have none of the rest.
  bool fromMarian = false;
  std::uint64_t seed = 0;
  std::array<std::string, 2> vocabularyChecksums;
  std::string textChecksum;  ///< Of the corpus.
  OptionValues orderOptions;
  std::uint64_t batchBytes = 0;  ///< What batches are made to fit, or 0.
  bool marianNormGradient = false;
  std::string validationChecksum;  ///< Of the text that the standings were reached on.
  std::string lastReset;       ///< Tells a repeated command from a new wish to reset the standings.
  std::string device;          ///< The kind of back end that saved it.
  OptionValues fileChecksums;  ///< Of the npz files that belong with it.
};

/// MODEL.progress.yml: Marian's keys, and under `fermata` what an exact resume needs besides.
std::string formatProgressFile(const TrainingState& record, double learningRate,
                               const ValidationConfig& validation);
/// Ours or Marian's. Throws an `InputError` that names `file`.
TrainingState readProgressFile(FileSystem& files, const Path& file);

}  // namespace fermata::trainer
