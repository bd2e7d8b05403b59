#include "checkpoint/posix_lock.hpp"

#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <array>
#include <chrono>
#include <mutex>
#include <set>

#include "checkpoint/open_file.hpp"

namespace fermata::detail {
namespace {

constexpr std::string_view kRecordStart = "Locked by ";

/// The lock files that this process has open. The child of a fork closes them, or it would keep
/// the locks after their holder has died.
struct OpenLocks {
  std::mutex mutex;
  std::set<OpenFile*> files;
};

OpenLocks& openLocks() {
  static OpenLocks& locks = []() -> OpenLocks& {
    auto& created = *new OpenLocks;  // It is never freed, as a fork may come during `exit`.
    ::pthread_atfork([] { openLocks().mutex.lock(); }, [] { openLocks().mutex.unlock(); },
                     [] {
                       for (OpenFile* file : openLocks().files) file->reset();
                       openLocks().mutex.unlock();
                     });
    return created;
  }();
  return locks;
}

struct flock wholeFile(short type) {
  return {.l_type = type, .l_whence = SEEK_SET};
}

[[noreturn]] void failToLock(const Path& file) {
  const bool lacking = errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL;
  fail("lock", file, lacking ? ENOLCK : errno);
}

/// Release 0.1.0 locks with `flock`, and on a local file system `fcntl` doesn't see those locks.
/// This check takes a shared lock, so it doesn't disturb another process that is checking.
bool isHeldByFlock(const OpenFile& file) {
  if (::flock(file.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  ::flock(file.get(), LOCK_UN);
  return false;
}

std::string firstBytesOf(const OpenFile& file) {
  std::array<char, 512> buffer{};
  const ssize_t count =
      retryInterrupted([&] { return ::pread(file.get(), buffer.data(), buffer.size(), 0); });
  if (count < 0) fail("read", file.path());
  return {buffer.data(), static_cast<std::size_t>(count)};
}

/// The second line distinguishes containers that have the same host name and process id.
std::string recordOfThisProcess() {
  utsname machine{};
  ::uname(&machine);
  return std::string(kRecordStart) + "process " + std::to_string(::getpid()) + " on " +
         machine.nodename + "\n" +
         std::to_string(std::chrono::system_clock::now().time_since_epoch().count()) + "\n";
}

class PosixLock final : public FileLock {
 public:
  explicit PosixLock(const Path& path) {
    const std::lock_guard guard(openLocks().mutex);
    file_ = std::make_unique<OpenFile>(path, O_RDWR | O_CREAT, "create");
    openLocks().files.insert(file_.get());
    countsLinks_ = !hasNoLinks();
  }

  ~PosixLock() override {
    if (!record_.empty() && !isVoid()) clearHolder();
    const std::lock_guard guard(openLocks().mutex);
    // A child that is on its way to `exec` may still share the open file.
    struct flock release = wholeFile(F_UNLCK);
    if (file_->get() >= 0) ::fcntl(file_->get(), F_OFD_SETLK, &release);
    openLocks().files.erase(file_.get());
    file_.reset();
  }

  bool acquire() const {
    if (isHeldByFlock(*file_)) return false;
    struct flock request = wholeFile(F_WRLCK);
    if (retryInterrupted([&] { return ::fcntl(file_->get(), F_OFD_SETLK, &request); }) == 0)
      return true;
    if (errno != EAGAIN && errno != EACCES) failToLock(file_->path());
    return false;
  }

  /// Writes this process's name into the lock file, unless the file holds something other than such
  /// a record. A full disk is not an error here.
  void writeHolder() {
    const std::string before = firstBytesOf(*file_);
    if (!before.empty() && !before.starts_with(kRecordStart)) return;
    ::fstat(file_->get(), &original_);
    const std::string record = recordOfThisProcess();
    if (::pwrite(file_->get(), record.data(), record.size(), 0) == std::ssize(record) &&
        ::ftruncate(file_->get(), std::ssize(record)) == 0 && file_->sync()) {
      record_ = record;
    }
  }

  bool isVoid() const override {
    if (file_->get() < 0 || (countsLinks_ && hasNoLinks())) return true;
    try {
      // Opening the file again bypasses a network file system's cache.
      const std::string now = firstBytesOf({file_->path(), O_RDONLY | O_NONBLOCK, "open"});
      return !record_.empty() && now != record_;
    } catch (const std::system_error&) {
      return false;  // The save will show whether the file system works.
    }
  }

 private:
  /// Restores the file's content and times, so that a start that saves nothing changes nothing.
  void clearHolder() const {
    const std::array times{original_.st_atim, original_.st_mtim};
    if (::ftruncate(file_->get(), 0) == 0) ::futimens(file_->get(), times.data());
  }

  bool hasNoLinks() const {
    struct stat status {};
    return ::fstat(file_->get(), &status) == 0 && status.st_nlink == 0;
  }

  std::unique_ptr<OpenFile> file_;
  bool countsLinks_ = false;  // Some network file systems always report 0 links.
  std::string record_;
  struct stat original_ {};
};

}  // namespace

std::unique_ptr<FileLock> tryPosixLock(const Path& file) {
  auto lock = std::make_unique<PosixLock>(file);
  if (!lock->acquire()) return nullptr;
  lock->writeHolder();
  return lock;
}

std::unique_ptr<FileLock> claimLockFile(const Path& file) {
  auto lock = std::make_unique<PosixLock>(file);
  lock->writeHolder();
  return lock;
}

std::optional<std::string> holderOfPosixLock(const Path& file) {
  if (!FileSystem::posix().exists(file)) return std::nullopt;
  const OpenFile lock(file, O_RDONLY | O_NONBLOCK, "open");
  struct flock question = wholeFile(F_RDLCK);
  if (::fcntl(lock.get(), F_OFD_GETLK, &question) != 0) failToLock(file);
  if (question.l_type != F_WRLCK) return isHeldByFlock(lock) ? std::optional("") : std::nullopt;
  const std::string record = firstBytesOf(lock);
  if (!record.starts_with(kRecordStart)) return "";
  return record.substr(0, record.find('\n')).substr(kRecordStart.size());
}

}  // namespace fermata::detail
