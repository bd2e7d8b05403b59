// Reads a file in lanes, and computes its checksum in the same pass.

#pragma once

#include <string>
#include <vector>

#include "checkpoint/chunks.hpp"
#include "fermata/checkpoint.hpp"

namespace fermata::detail {

struct ReadPlan {
  std::vector<ReadTarget> targets;
  /// With a checksum, all of the file is read. A plain one takes the chunks in order, on one lane.
  ChecksumKind checksum = ChecksumKind::None;
  int lanes = 0;             ///< As in `StoreOptions`.
  ByteSink* copy = nullptr;  ///< It gets all of the file, in order, on one lane.
};

/// Returns the size and checksum that the file really has. A target is filled only as far as the
/// file goes. It tries again after an I/O error, unless it is copying. Throws `Stopped`, or what
/// the file system or a device throws.
FileRecord readInLanes(FileSystem& files, const Path& file, const ReadPlan& plan,
                       const StopToken& stop);

/// Returns the file's checksum of the same kind as `other`, so that the two can be compared.
inline std::string checksumLike(const std::string& other, FileSystem& files, const Path& file,
                                const StopToken& stop, int lanes = 0) {
  return readInLanes(files, file, {.checksum = kindOf(other), .lanes = lanes}, stop).checksum;
}

}  // namespace fermata::detail
