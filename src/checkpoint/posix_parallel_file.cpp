// A large file on a disk uses direct I/O. That saves a copy, lets several lanes write at once, and
// takes no memory for the page cache, which a virtual machine can need seconds to supply. The page
// cache serves small files, a file that is in it already, and a file system that refuses direct
// I/O.
#include "checkpoint/posix_parallel_file.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <atomic>
#include <cstring>
#include <mutex>

#include "checkpoint/lanes.hpp"
#include "checkpoint/open_file.hpp"

namespace fermata::detail {
namespace {

constexpr std::size_t kDirectAlignment = 4096;
constexpr std::uint64_t kLargeFileBytes = std::uint64_t{8} << 20;

class PosixParallelFile final : public ParallelFile {
 public:
  PosixParallelFile(const Path& path, int flags, const char* action) : file_(path, flags, action) {}

  void prepareToWrite(std::uint64_t size) {
    large_ = size >= kLargeFileBytes;
    inMemory_ = isOnTmpfs();
    // A write that makes the file longer, or needs new blocks, would keep the other lanes out.
    if (large_ && !inMemory_) ::fallocate(file_.get(), 0, 0, static_cast<off_t>(size));
    if (retryInterrupted([&] { return ::ftruncate(file_.get(), static_cast<off_t>(size)); }) != 0)
      fail("write", file_.path());
    if (large_ && !inMemory_) openDirect(O_WRONLY);
  }

  void prepareToRead() {
    const std::uint64_t size = file_.size();
    large_ = size >= kLargeFileBytes;
    if (large_) inMemory_ = isOnTmpfs();
    if (large_ && !inMemory_ && !isCached(size)) openDirect(O_RDONLY);
  }

  std::uint64_t size() override { return file_.size(); }
  std::size_t alignment() const override { return direct_ ? kDirectAlignment : 1; }
  bool isInMemory() const override { return inMemory_; }

  std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) override {
    const std::size_t done = transferDirectly(::pread, buffer, offset, "read");
    return done + file_.readAt(offset + done, buffer.subspan(done));
  }

  void writeAt(std::uint64_t offset, Bytes bytes) override {
    const std::size_t done = transferDirectly(::pwrite, bytes, offset, "write");
    // Only one thread at a time can write to a file in memory, but any number can fill its pages.
    const std::unique_lock alone(writing_, std::try_to_lock);
    if (inMemory_ && !alone && writeThroughMapping(offset, bytes)) return;
    for (std::size_t at = done; at < bytes.size();) {
      const ssize_t count = retryInterrupted([&] {
        return ::pwrite(file_.get(), &bytes[at], bytes.size() - at,
                        static_cast<off_t>(offset + at));
      });
      if (count < 0) fail("write", file_.path());
      at += static_cast<std::size_t>(count);
    }
    if (large_ && !inMemory_ && !direct_) file_.writeBackAndDrop(offset, bytes.size());
  }

  void sync() override {
    if (!file_.sync()) fail("sync", file_.path());
  }

 private:
  bool isOnTmpfs() const {
    struct statfs system {};
    return ::fstatfs(file_.get(), &system) == 0 && system.f_type == TMPFS_MAGIC;
  }

  /// Whether at least a quarter of the file is in the page cache, going by a sample of its pages.
  bool isCached(std::uint64_t size) const {
    void* mapping = ::mmap(nullptr, size, PROT_NONE, MAP_SHARED, file_.get(), 0);
    if (mapping == MAP_FAILED) return false;
    constexpr std::uint64_t kSamples = 64;
    const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
    std::uint64_t found = 0;
    for (std::uint64_t sample = 0; sample < kSamples; ++sample) {
      unsigned char resident = 0;
      ::mincore(static_cast<char*>(mapping) + size / kSamples * sample / page * page, 1, &resident);
      found += resident & 1U;
    }
    ::munmap(mapping, size);
    return 4 * found >= kSamples;
  }

  void openDirect(int access) {
    directFile_.reset(::open(file_.path().c_str(), access | O_DIRECT | O_CLOEXEC));
    direct_ = directFile_.get() >= 0;
  }

  /// Moves the whole blocks at the start of `bytes`, and returns how many bytes that was.
  template <class Call, class Span>
  std::size_t transferDirectly(Call call, Span bytes, std::uint64_t offset, const char* action) {
    const std::size_t size = bytes.size() / kDirectAlignment * kDirectAlignment;
    if (!direct_ || size == 0 || !isAligned(bytes.data(), kDirectAlignment)) return 0;
    const ssize_t count = retryInterrupted(
        [&] { return call(directFile_.get(), bytes.data(), size, static_cast<off_t>(offset)); });
    if (count >= 0) return static_cast<std::size_t>(count);
    // These two mean that the file system, or this kind of memory, can't do direct I/O.
    if (errno != EINVAL && errno != EFAULT) fail(action, file_.path());
    direct_ = false;
    return 0;
  }

  /// Returns false if it can't get the pages. A plain write then reports the cause.
  bool writeThroughMapping(std::uint64_t offset, Bytes bytes) const {
    void* pages = ::mmap(nullptr, bytes.size(), PROT_WRITE, MAP_SHARED, file_.get(),
                         static_cast<off_t>(offset));
    if (pages == MAP_FAILED) return false;
    constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.
    const bool populated = ::madvise(pages, bytes.size(), kPopulateWrite) == 0;
    if (populated) std::memcpy(pages, bytes.data(), bytes.size());
    ::munmap(pages, bytes.size());
    return populated;
  }

  OpenFile file_;
  Descriptor directFile_;
  std::atomic<bool> direct_ = false;
  bool large_ = false;
  bool inMemory_ = false;
  std::mutex writing_;
};

}  // namespace

std::unique_ptr<ParallelFile> createPosixParallelFile(const Path& path, std::uint64_t size,
                                                      FileSystem::Creation creation) {
  const int existing = creation == FileSystem::Creation::New ? O_EXCL : O_NOFOLLOW;
  auto file = std::make_unique<PosixParallelFile>(path, O_RDWR | O_CREAT | existing, "create");
  file->prepareToWrite(size);
  return file;
}

std::unique_ptr<ParallelFile> openPosixParallelFile(const Path& path) {
  auto file = std::make_unique<PosixParallelFile>(path, kReadWithoutWaiting, "open");
  file->prepareToRead();
  return file;
}

}  // namespace fermata::detail
