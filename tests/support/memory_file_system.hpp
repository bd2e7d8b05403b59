// This file provides a file system in memory, for tests of failed calls and power cuts.

#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "fermata/file_system.hpp"

namespace fermata::test {

/// A file system that knows what has been synced, and can fail any call. Any thread may make the
/// calls of a `FileSystem`.
class MemoryFileSystem final : public FileSystem {
 public:
  /// Says which of the changes that weren't synced are lost in a crash.
  enum class Loss { Nothing, Data, DataAndNames };

  /// Fails the `n`th call from now, counting from 0, and if `forGood`, all later ones too.
  void failCall(int n, bool forGood);
  /// Fails the next rename to a file of this name, and all calls after it.
  void failRenameTo(std::string name) { fatalName_ = std::move(name); }
  /// Whether the call chosen by `failCall` was reached.
  bool hasFailed() const { return failAt_ >= 0 && calls_ > failAt_; }
  /// Restarts the machine, after which calls work again.
  void reboot(Loss loss);

  bool supportsLinks = true;
  bool supportsLocks = true;
  bool supportsLanes = false;
  std::optional<std::uint64_t> room;

  /// Creates the directory and its parents, and syncs them.
  void makeDirectories(const Path& directory);

  std::unique_ptr<WritableFile> create(const Path& file) override;
  std::unique_ptr<ReadableFile> open(const Path& file) override;
  std::unique_ptr<ParallelFile> createParallel(const Path& file, std::uint64_t size,
                                               Creation creation) override;
  std::unique_ptr<ParallelFile> openParallel(const Path& file) override;
  void syncFile(const Path& file) override;
  bool exists(const Path& path) override;
  std::vector<std::string> list(const Path& directory) override;
  void makeDirectory(const Path& directory) override;
  void syncDirectory(const Path& directory) override;
  void rename(const Path& from, const Path& to) override;
  bool link(const Path& from, const Path& to) override;
  void remove(const Path& path) override;
  std::unique_ptr<FileLock> tryLock(const Path& file) override;
  std::optional<std::uint64_t> freeSpace(const Path& /*directory*/) override { return room; }

 private:
  struct Node;
  using NodePtr = std::shared_ptr<Node>;
  struct Node {
    bool isFile = false;
    std::string data, syncedData;
    std::map<std::string, NodePtr> entries, syncedEntries;
  };
  class OpenFile;

  void countCall();
  NodePtr find(const Path& path) const;
  NodePtr require(const Path& path) const;
  void insert(const Path& path, NodePtr node);
  static void lose(Node& node, Loss loss);

  std::recursive_mutex mutex_;
  NodePtr root_ = std::make_shared<Node>();
  int calls_ = 0;
  int failAt_ = -1;
  bool forGood_ = false;
  std::string fatalName_;
};

}  // namespace fermata::test
