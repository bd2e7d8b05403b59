#pragma once

#include "fermata/file_system.hpp"

// The real file system's lock, for `FileSystem::tryLock`, `lockHolder` and `claim`.
//
// It is an `fcntl` lock, since `flock` doesn't exclude between the nodes of GPFS. It belongs to the
// open file and not to the process, so it also excludes within one. The holder writes its name into
// the file. Where locks are missing or local to a node, an earlier holder sees by that name that it
// must not go on.
namespace fermata::detail {

std::unique_ptr<FileLock> tryPosixLock(const Path& file);
std::optional<std::string> holderOfPosixLock(const Path& file);
std::unique_ptr<FileLock> claimLockFile(const Path& file);

}  // namespace fermata::detail
