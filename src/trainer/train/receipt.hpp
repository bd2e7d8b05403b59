#pragma once

#include <cstdint>

#include "fermata/file_system.hpp"
#include "trainer/train/facts.hpp"

namespace fermata::trainer {

/// What was last published. It tells our files from the user's, even when their generation is lost.
struct Receipt {
  std::uint64_t generation = 0;  ///< That all the files came from; 0 while a publish is under way.
  Facts checksums;               ///< By the file's name in a generation.
};

/// A missing or malformed receipt reads as an empty one, so that the run merely publishes again.
/// Throws `InputError` for a later format.
Receipt readReceipt(FileSystem& files, const Path& store);

/// Doesn't sync `store`. Throws `std::system_error`.
void writeReceipt(FileSystem& files, const Path& store, const Receipt& receipt);

}  // namespace fermata::trainer
