// Writes files in lanes. Each lane fetches a chunk, hashes it and writes it at its offset, so every
// byte is fetched once, and the files are the same for any number of lanes.

#pragma once

#include <atomic>
#include <vector>

#include "checkpoint/lanes.hpp"
#include "fermata/checkpoint.hpp"

namespace fermata::detail {

struct FileToWrite {
  Path path;
  const FileContent* content;
  FileSystem::Creation creation = FileSystem::Creation::New;
};

/// Writes and syncs the files, and returns their records in the same order. It adds to `written` as
/// it goes. Throws `Stopped`, or what the file system or the content throws, and then leaves
/// unfinished files.
std::vector<FileRecord> writeInLanes(FileSystem& files, const std::vector<FileToWrite>& batch,
                                     const LaneOptions& lanes, const StopToken& stop,
                                     std::atomic<std::uint64_t>* written = nullptr);

}  // namespace fermata::detail
