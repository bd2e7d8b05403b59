// Opens files of the real file system for lanes, and chooses the quickest way to move their bytes.

#pragma once

#include "fermata/file_system.hpp"

namespace fermata::detail {

std::unique_ptr<ParallelFile> createPosixParallelFile(const Path& path, std::uint64_t size,
                                                      FileSystem::Creation creation);
std::unique_ptr<ParallelFile> openPosixParallelFile(const Path& path);

}  // namespace fermata::detail
