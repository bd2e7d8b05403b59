// This file lets a test replace single calls of the real file system.

#pragma once

#include "fermata/file_system.hpp"

namespace fermata::test {

/// Forwards to the real file system, but skips syncs. It implements only the calls that every file
/// system must have, so the others keep their defaults.
class ForwardingFileSystem : public FileSystem {
 public:
  std::unique_ptr<WritableFile> create(const Path& file) override { return posix().create(file); }
  std::unique_ptr<ReadableFile> open(const Path& file) override { return posix().open(file); }
  void syncFile(const Path& /*file*/) override {}
  bool exists(const Path& path) override { return posix().exists(path); }
  std::vector<std::string> list(const Path& directory) override { return posix().list(directory); }
  void makeDirectory(const Path& directory) override { posix().makeDirectory(directory); }
  void syncDirectory(const Path& /*directory*/) override {}
  void rename(const Path& from, const Path& to) override { posix().rename(from, to); }
  bool link(const Path& from, const Path& to) override { return posix().link(from, to); }
  void remove(const Path& path) override { posix().remove(path); }
  std::unique_ptr<FileLock> tryLock(const Path& file) override { return posix().tryLock(file); }
};

}  // namespace fermata::test
