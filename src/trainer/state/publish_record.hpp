// Reads and writes the publish record, which says which files the run last published.

#pragma once

#include <cstdint>

#include "fermata/checkpoint.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {

/// The record distinguishes the run's own files from the user's, even if their generation is lost.
struct PublishRecord {
  /// The generation that all the files came from. It is 0 while a publish is in progress.
  std::uint64_t generation = 0;
  FileChecksums checksums;  ///< They are keyed by each file's name in a generation.
  /// The run has continued from these files, and ignores this generation and all earlier ones.
  std::uint64_t passesOver = 0;
  bool superseded = false;  ///< A later save had begun, and may have been committed.
  /// It is false if only release 0.1.0 has saved, because that release never superseded a record.
  bool announcesSaves = true;

  /// Whether the record's files take priority over the store's newest generation, as they do when a
  /// backup has been restored.
  bool overrules(const Generation& newest) const;
};

/// A missing or malformed record reads as an empty one, so that the run simply publishes again.
/// Throws `InputError` for a later format.
PublishRecord readPublishRecord(FileSystem& files, const Path& store);

/// Neither of these functions syncs `store`. Both throw `std::system_error`.
void supersedePublishRecord(FileSystem& files, const Path& store);
void writePublishRecord(FileSystem& files, const Path& store, const PublishRecord& published);

/// Returns the path of the published options of `model`. If a kill came before the newest options
/// were published, it returns their path in the newest generation. Throws `InputError` or
/// `std::system_error`.
Path savedOptionsPath(FileSystem& files, const Path& model);

}  // namespace fermata::trainer
