#pragma once

#include <cstdint>

#include "fermata/file_system.hpp"
#include "trainer/train/facts.hpp"

namespace fermata::trainer {

/// What was last published. It tells our files from the user's, even when their generation is lost.
struct Receipt {
  std::uint64_t generation = 0;  ///< That all the files came from; 0 while a publish is under way.
  Facts checksums;               ///< By the file's name in a generation.
  bool superseded = false;       ///< A later save had begun, and may have been committed.

  /// Whether it has been put back, as with a backup, in a store that has a newer generation.
  bool isOlderThan(std::uint64_t newest) const {
    return !superseded && generation != 0 && generation < newest;
  }
};

/// A missing or malformed receipt reads as an empty one, so that the run merely publishes again.
/// Throws `InputError` for a later format.
Receipt readReceipt(FileSystem& files, const Path& store);

/// Neither syncs `store`. They throw `std::system_error`.
void supersedeReceipt(FileSystem& files, const Path& store);
void writeReceipt(FileSystem& files, const Path& store, const Receipt& receipt);

}  // namespace fermata::trainer
