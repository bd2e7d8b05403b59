#include "stop/stop_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "base/descriptor.hpp"
#include "fermata/file_system.hpp"
#include "fermata/limits.hpp"

namespace fermata {
namespace {

bool existsFrom(int start, const Path& file) {
  // NFS forgets that a name was missing once it has read the folder's attributes, as `open` does.
  const Descriptor folder(
      ::openat(start, directoryOf(file).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return ::faccessat(start, file.c_str(), F_OK, 0) == 0;
}

}  // namespace

bool stopFileExists(const Path& file) noexcept { return existsFrom(AT_FDCWD, file); }

namespace detail {

struct StopFileWatcher::Shared {
  Shared(StopSource& stop, const Path& name)
      : file(name),
        end(stop.token()),
        start(::open(name.is_absolute() ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC)),
        source(&stop) {
    if (start.get() < 0) throw std::system_error(errno, std::generic_category(), "cannot open '.'");
  }

  void watch() {
    check();
    while (end.token().sleepFor(std::chrono::milliseconds(500))) check();
  }

  void check() {
    const bool found = existsFrom(start.get(), file);
    const std::lock_guard lock(mutex);
    if (found && source != nullptr) source->requestStop({StopReason::Kind::StopFile});
    checked = true;
  }

  Path file;
  StopSource end;
  Descriptor start;  // The working directory when the watcher was created.
  std::atomic<bool> checked = false;
  std::mutex mutex;
  StopSource* source;  // It is set to null before the source may be destroyed.
};

StopFileWatcher::StopFileWatcher(StopSource& stop, const Path& file)
    : shared_(std::make_shared<Shared>(stop, file)) {
  std::packaged_task<void()> task([shared = shared_] { shared->watch(); });
  ended_ = task.get_future();
  thread_ = std::thread(std::move(task));
}

StopFileWatcher::~StopFileWatcher() {
  {
    const std::lock_guard lock(shared_->mutex);
    shared_->source = nullptr;
  }
  shared_->end.requestStop();
  if (ended_.wait_for(std::chrono::milliseconds(200)) == std::future_status::ready) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

bool StopFileWatcher::hasChecked() const { return shared_->checked; }

}  // namespace detail
}  // namespace fermata
