// Recognises a file by its checksum. Release 0.1.0 recorded plain checksums of large files, where
// later releases record those of their chunks.

#pragma once

#include <string>

#include "checkpoint/lane_reader.hpp"

namespace fermata::trainer {

/// Returns the checksum of the file's chunks, unless only its plain checksum `isKnown`. Throws
/// `Stopped` or `std::system_error`.
template <class IsKnown>
std::string identify(FileSystem& files, const Path& file, const StopToken& stop,
                     const IsKnown& isKnown) {
  using enum detail::ChecksumKind;
  std::string ofChunks = detail::readInLanes(files, file, {.checksum = Chunks}, stop).checksum;
  if (detail::kindOf(ofChunks) == Plain || isKnown(ofChunks)) return ofChunks;
  std::string plain = detail::readInLanes(files, file, {.checksum = Plain}, stop).checksum;
  return isKnown(plain) ? plain : ofChunks;
}

inline std::string identify(FileSystem& files, const Path& file, const StopToken& stop,
                            const std::string& expected) {
  if (!expected.empty()) return detail::checksumLike(expected, files, file, stop);
  return identify(files, file, stop, [](const std::string& /*checksum*/) { return true; });
}

}  // namespace fermata::trainer
