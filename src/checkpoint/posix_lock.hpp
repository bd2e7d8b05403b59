// Implements the real file system's lock, for `FileSystem::tryLock`, `lockHolder` and `claim`.
//
// It is an `fcntl` lock, because `flock` doesn't work between the nodes of GPFS. It belongs to the
// open file and not to the process, so it also works within one process. The holder writes its name
// into the file. Where locks are missing or local to a node, an earlier holder finds another name
// there, and so knows that it must not continue.

#pragma once

#include "fermata/file_system.hpp"

namespace fermata::detail {

std::unique_ptr<FileLock> tryPosixLock(const Path& file);
std::optional<std::string> holderOfPosixLock(const Path& file);
std::unique_ptr<FileLock> claimLockFile(const Path& file);

}  // namespace fermata::detail
