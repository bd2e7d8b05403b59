#include "checkpoint/lock_wait.hpp"

#include <chrono>
#include <stdexcept>
#include <system_error>

#include "base/paths.hpp"

namespace fermata::detail {

std::unique_ptr<FileLock> waitForLock(FileSystem& files, const Path& file, const Path& subject,
                                      const StoreOptions& options, const StopToken& stop,
                                      const std::function<void()>& beforeRetry) {
  const auto holder = [&] {
    const std::string name = files.lockHolder(file).value_or("");
    return name.empty() ? "" : " (" + name + ")";
  };
  const auto start = std::chrono::steady_clock::now();
  for (bool announced = false;; announced = true) {
    try {
      if (std::unique_ptr<FileLock> lock = files.tryLock(file)) return lock;
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_lock_available) throw;
      std::unique_ptr<FileLock> claim = files.claim(file);
      options.log(LogLevel::Warning, "The file system of " + inQuotes(subject) +
                                         " has no locks, so this run waits for no other");
      return claim;
    }
    if (std::chrono::steady_clock::now() - start >= options.lockWait) {
      throw std::runtime_error("another process is using " + inQuotes(subject) + holder() +
                               ". If its machine is gone for good, remove " + inQuotes(file) +
                               " and start again");
    }
    if (!announced)
      options.log(LogLevel::Info,
                  "Waiting for another process to let go of " + inQuotes(subject) + holder());
    if (!stop.sleepFor(std::chrono::milliseconds(20))) throw Stopped();
    beforeRetry();
  }
}

}  // namespace fermata::detail
