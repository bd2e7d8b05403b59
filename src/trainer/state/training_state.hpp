// Holds all of a run's state other than its tensors, and reads and writes it as MODEL.progress.yml.
//
// To add a piece of state, give it a member here, write and read it in training_state.cpp, and
// cover it in the exact-resume test. Raise `kProgressVersion`, and read the new key with a default,
// because files of earlier versions lack it and must still open. A tensor goes into
// marian/tensor_files.cpp instead, since it is saved in one of Marian's two npz files.

#pragma once

#include <array>

#include "trainer/marian/option_values.hpp"
#include "trainer/marian/progress_file.hpp"

namespace fermata::trainer {

/// The checksums of files, by their names in a generation.
using FileChecksums = std::map<std::string, std::string>;

struct TrainingState : MarianProgress {
  bool fromMarian = false;  ///< Marian wrote the file, so the members below are not filled in.

  std::uint64_t seed = 0;
  std::array<std::string, 2> vocabularyChecksums;
  std::string textChecksum;  ///< Checksum of the training text, to notice that it has changed.
  /// The options that decide the order of batches. The saved position is valid only for these.
  OptionValues orderOptions;
  std::uint64_t batchBytes = 0;  ///< The cost that --mini-batch-fit fills a batch to, or 0.
  /// The number of parts that a batch is split into, or 0 if the file has none.
  int batchParts = 0;
  bool marianNormGradient = false;
  int skippedUpdates = 0;  ///< The updates that weren't finite, since the last one that was.
  std::string validationChecksum;  ///< Checksum of the text on which the best scores were reached.
  /// Checksum of the last --valid-reset-* option and the text that it was given with. A requeued
  /// job repeats the option, and must not reset the best scores again.
  std::string lastReset;
  std::string device;           ///< The kind of device that saved the state.
  FileChecksums fileChecksums;  ///< The checksums of the npz files of the same save.
};

/// The file has Marian's keys. Everything else that an exact resume needs is under `fermata`.
std::string formatProgressFile(const TrainingState& state, double learningRate,
                               const ValidationConfig& validation);

/// Reads Fermata's file or Marian's. Throws an `InputError` that names `file`.
TrainingState readProgressFile(FileSystem& files, const Path& file);

/// Emits a mapping whose values are all quoted, since a checksum can look like a number.
void emitQuotedMap(YAML::Emitter& out, const char* key, const FileChecksums& values);

}  // namespace fermata::trainer
