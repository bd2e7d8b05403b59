// This file lets a test watch, hold up or fail each call to a file system.

#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "fermata/file_system.hpp"

namespace fermata::test {

/// Forwards to another file system, and first shows each call to `hook`, on the caller's thread.
class HookedFileSystem final : public FileSystem {
 public:
  struct Call {
    std::string_view name;
    const Path& path;
    std::size_t bytes = 0;
  };
  using Hook = std::function<void(const Call&)>;

  explicit HookedFileSystem(Hook hook, FileSystem& inner = posix())
      : hook_(std::move(hook)), inner_(inner) {}

  std::unique_ptr<WritableFile> create(const Path& file) override {
    return std::make_unique<Appending>(hook_, file, before("create", file).create(file));
  }
  std::unique_ptr<ReadableFile> open(const Path& file) override {
    return std::make_unique<Reading>(hook_, file, before("open", file).open(file));
  }
  std::unique_ptr<ParallelFile> createParallel(const Path& file, std::uint64_t size,
                                               Creation creation) override {
    return wrap(file, before("create", file).createParallel(file, size, creation));
  }
  std::unique_ptr<ParallelFile> openParallel(const Path& file) override {
    return wrap(file, before("open", file).openParallel(file));
  }
  void syncFile(const Path& file) override { before("sync", file).syncFile(file); }
  bool exists(const Path& path) override { return before("exists", path).exists(path); }
  std::vector<std::string> list(const Path& path) override {
    return before("list", path).list(path);
  }
  void makeDirectory(const Path& path) override { before("mkdir", path).makeDirectory(path); }
  void syncDirectory(const Path& path) override { before("sync", path).syncDirectory(path); }
  void rename(const Path& from, const Path& to) override { before("rename", to).rename(from, to); }
  bool link(const Path& from, const Path& to) override { return before("link", to).link(from, to); }
  void remove(const Path& path) override { before("remove", path).remove(path); }
  std::unique_ptr<FileLock> tryLock(const Path& file) override {
    return before("lock", file).tryLock(file);
  }
  std::string stamp(const Path& file) override { return inner_.stamp(file); }
  bool isSameFile(const Path& one, const Path& other) override {
    return inner_.isSameFile(one, other);
  }

 private:
  template <class File>
  struct Wrapper : File {
    Wrapper(const Hook& given, Path name, std::unique_ptr<File> wrapped)
        : hook(given), path(std::move(name)), file(std::move(wrapped)) {}
    File& before(std::string_view call, std::size_t bytes = 0) {
      hook({call, path, bytes});
      return *file;
    }
    const Hook& hook;
    Path path;
    std::unique_ptr<File> file;
  };
  struct Appending final : Wrapper<WritableFile> {
    using Wrapper::Wrapper;
    void append(Bytes bytes) override { before("append", bytes.size()).append(bytes); }
    void sync() override { before("sync").sync(); }
  };
  struct Reading final : Wrapper<ReadableFile> {
    using Wrapper::Wrapper;
    std::uint64_t size() override { return file->size(); }
    std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) override {
      return before("read", buffer.size()).readAt(offset, buffer);
    }
  };
  struct Parallel final : Wrapper<ParallelFile> {
    using Wrapper::Wrapper;
    std::uint64_t size() override { return file->size(); }
    std::size_t alignment() const override { return file->alignment(); }
    bool isInMemory() const override { return file->isInMemory(); }
    std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) override {
      return before("read", buffer.size()).readAt(offset, buffer);
    }
    void writeAt(std::uint64_t offset, Bytes bytes) override {
      before("write", bytes.size()).writeAt(offset, bytes);
    }
    void sync() override { before("sync").sync(); }
  };

  FileSystem& before(std::string_view call, const Path& path) {
    hook_({call, path});
    return inner_;
  }
  std::unique_ptr<ParallelFile> wrap(const Path& path, std::unique_ptr<ParallelFile> file) {
    return file ? std::make_unique<Parallel>(hook_, path, std::move(file)) : nullptr;
  }

  Hook hook_;
  FileSystem& inner_;
};

/// Holds up each lane that is about to write a chunk, from `hold` until `release`.
class HeldLanes {
 public:
  explicit HeldLanes(FileSystem& inner = FileSystem::posix())
      : files([this](const auto& call) { call.name == "write" ? pass() : void(); }, inner) {}

  void hold() { held_ = true; }
  void release() {
    held_ = false;
    held_.notify_all();
  }
  /// Waits until a lane is held.
  void awaitLane() const { reached_.wait(false); }

  HookedFileSystem files;

 private:
  void pass() {
    if (!held_) return;
    reached_ = true;
    reached_.notify_all();
    held_.wait(true);
  }

  std::atomic<bool> held_ = false;
  std::atomic<bool> reached_ = false;
};

}  // namespace fermata::test
