#pragma once

#include <cstdint>

#include "fermata/checkpoint.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {

/// What was last published. It tells our files from the user's, even when their generation is lost.
struct PublishRecord {
  std::uint64_t generation = 0;  ///< That all the files came from; 0 while a publish is under way.
  FileChecksums checksums;       ///< By the file's name in a generation.
  /// The run has gone on from these files, and not from this generation or any before it.
  std::uint64_t passesOver = 0;
  bool superseded = false;     ///< A later save had begun, and may have been committed.
  bool announcesSaves = true;  ///< False if only release 0.1.0, which superseded none, has saved.

  /// Whether its files have been put in place of the store's newest, as from a backup.
  bool overrules(const Generation& newest) const;
};

/// A missing or malformed receipt reads as an empty one, so that the run merely publishes again.
/// Throws `InputError` for a later format.
PublishRecord readPublishRecord(FileSystem& files, const Path& store);

/// Neither syncs `store`. They throw `std::system_error`.
void supersedePublishRecord(FileSystem& files, const Path& store);
void writePublishRecord(FileSystem& files, const Path& store, const PublishRecord& published);

/// The published options of `model`, or those of its newest generation if a kill has kept them from
/// being published. Throws `InputError` or `std::system_error`.
Path savedOptionsPath(FileSystem& files, const Path& model);

}  // namespace fermata::trainer
