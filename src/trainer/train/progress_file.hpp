#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "fermata/schedule.hpp"
#include "trainer/train/facts.hpp"
#include "trainer/train/meter.hpp"
#include "trainer/valid/standings.hpp"

namespace fermata::trainer {

/// All of a run's state but its tensors.
struct RunRecord {
  Progress progress;
  std::uint64_t batchesInEpoch = 0;
  Tallies tallies;
  Standings standings;

  /// Marian's files have none of the rest.
  bool fromMarian = false;
  std::uint64_t seed = 0;
  std::array<std::string, 2> vocabularyChecksums;
  std::string textChecksum;  ///< Of the corpus.
  Facts orderOptions;
  std::uint64_t batchBytes = 0;  ///< What batches are made to fit, or 0.
  bool marianNormGradient = false;
  std::string validationChecksum;  ///< Of the text that the standings were reached on.
  std::string lastReset;  ///< Tells a repeated command from a new wish to reset the standings.
  std::string device;     ///< The kind of back end that saved it.
  Facts fileChecksums;    ///< Of the npz files that belong with it.
};

/// MODEL.progress.yml: Marian's keys, and under `fermata` what an exact resume needs besides.
std::string formatProgressFile(const RunRecord& record, double learningRate,
                               const ValidationConfig& validation);
/// Ours or Marian's. Throws an `InputError` that names `file`.
RunRecord readProgressFile(FileSystem& files, const Path& file);

}  // namespace fermata::trainer
