#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/paths.hpp"
#include "checkpoint/open_file.hpp"
#include "checkpoint/posix_lock.hpp"
#include "checkpoint/posix_parallel_file.hpp"
#include "fermata/file_system.hpp"

namespace fermata {
namespace {

using detail::fail;
using detail::OpenFile;
using detail::retryInterrupted;

class PosixWritableFile final : public WritableFile {
 public:
  explicit PosixWritableFile(const Path& path)
      : file_(path, O_WRONLY | O_CREAT | O_EXCL, "create") {}

  void append(Bytes bytes) override {
    while (!bytes.empty()) {
      const std::size_t step = std::min(bytes.size(), kWritebackStep);
      const ssize_t count =
          retryInterrupted([&] { return ::write(file_.get(), bytes.data(), step); });
      if (count < 0) fail("write", file_.path());
      bytes = bytes.subspan(static_cast<std::size_t>(count));
      written_ += static_cast<std::size_t>(count);
      startWriteback();
    }
  }

  void startSync() override {
    ::sync_file_range(file_.get(), static_cast<off_t>(handedToDisk_), 0, SYNC_FILE_RANGE_WRITE);
  }

  void sync() override {
    if (!file_.sync()) fail("sync", file_.path());
  }

 private:
  static constexpr std::size_t kWritebackStep = std::size_t{8} << 20;
  static constexpr std::size_t kInFlight = 4 * kWritebackStep;

  /// Lets the disk work while the rest is still being copied. This is only a hint, and `sync`
  /// reports any errors. It hands over only whole steps, because a write to a page may have to wait
  /// while that page is being written to disk.
  void startWriteback() {
    for (; written_ - handedToDisk_ >= kWritebackStep; handedToDisk_ += kWritebackStep) {
      ::sync_file_range(file_.get(), static_cast<off_t>(handedToDisk_), kWritebackStep,
                        SYNC_FILE_RANGE_WRITE);
      if (handedToDisk_ >= kInFlight)
        file_.writeBackAndDrop(handedToDisk_ - kInFlight, kWritebackStep);
    }
  }

  OpenFile file_;
  std::uint64_t written_ = 0;
  std::uint64_t handedToDisk_ = 0;
};

class PosixReadableFile final : public ReadableFile {
 public:
  explicit PosixReadableFile(const Path& path) : file_(path, detail::kReadWithoutWaiting, "open") {}

  std::uint64_t size() override { return file_.size(); }
  std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) override {
    return file_.readAt(offset, buffer);
  }

 private:
  OpenFile file_;
};

class PosixFileSystem final : public FileSystem {
 public:
  std::unique_ptr<WritableFile> create(const Path& file) override {
    return std::make_unique<PosixWritableFile>(file);
  }

  std::unique_ptr<ReadableFile> open(const Path& file) override {
    return std::make_unique<PosixReadableFile>(file);
  }

  std::unique_ptr<ParallelFile> createParallel(const Path& file, std::uint64_t size,
                                               Creation creation) override {
    return detail::createPosixParallelFile(file, size, creation);
  }

  std::unique_ptr<ParallelFile> openParallel(const Path& file) override {
    return detail::openPosixParallelFile(file);
  }

  bool isSameFile(const Path& one, const Path& other) override {
    return fermata::isSameFile(one, other);
  }

  void syncFile(const Path& file) override {
    const OpenFile handle(file, O_RDONLY, "open");
    if (!handle.sync()) fail("sync", file);
  }

  bool exists(const Path& path) override {
    if (::access(path.c_str(), F_OK) == 0) return true;
    if (errno != ENOENT && errno != ENOTDIR) fail("inspect", path);
    return false;
  }

  std::vector<std::string> list(const Path& directory) override {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
      names.push_back(entry.path().filename().string());
    }
    return names;
  }

  void makeDirectory(const Path& directory) override {
    if (::mkdir(directory.c_str(), 0777) != 0 && errno != EEXIST) fail("create", directory);
  }

  void syncDirectory(const Path& directory) override {
    const OpenFile handle(directory, O_RDONLY | O_DIRECTORY, "open");
    // EINVAL means that this file system can't sync a directory.
    if (!handle.sync() && errno != EINVAL) fail("sync", directory);
  }

  void rename(const Path& from, const Path& to) override {
    if (::rename(from.c_str(), to.c_str()) != 0) fail("rename to", to);
  }

  bool link(const Path& from, const Path& to) override {
    if (::link(from.c_str(), to.c_str()) == 0) return true;
    for (const int unsupported : {EPERM, EOPNOTSUPP, ENOSYS, EXDEV, EMLINK}) {
      if (errno == unsupported) return false;
    }
    fail("link", to);
  }

  void remove(const Path& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) fail("remove", path);
  }

  std::unique_ptr<FileLock> tryLock(const Path& file) override {
    return detail::tryPosixLock(file);
  }

  std::optional<std::string> lockHolder(const Path& file) override {
    return detail::holderOfPosixLock(file);
  }

  std::unique_ptr<FileLock> claim(const Path& file) override { return detail::claimLockFile(file); }

  std::string stamp(const Path& file) override {
    struct stat status {};
    if (::stat(file.c_str(), &status) != 0) return {};
    return std::to_string(status.st_size) + " " + std::to_string(status.st_mtim.tv_sec) + " " +
           std::to_string(status.st_mtim.tv_nsec);
  }

  std::optional<std::uint64_t> freeSpace(const Path& directory) override {
    std::error_code error;
    const std::filesystem::space_info space = std::filesystem::space(directory, error);
    // Some network and FUSE file systems report 0 for everything.
    if (error || space.capacity == 0) return std::nullopt;
    return space.available;
  }
};

}  // namespace

FileSystem& FileSystem::posix() {
  static PosixFileSystem files;
  return files;
}

}  // namespace fermata
