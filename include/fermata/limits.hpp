// Stops a run at a deadline or when a file appears, and limits the time that a stop may take.
//
// Each object here has a thread. Its constructor throws `std::system_error` if it can't start one.

#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "fermata/stop.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

namespace detail {
class StopFileWatcher;
}

/// Whether the file exists, even if a network file system has cached that it doesn't. The call
/// hangs if the file system hangs. Any thread may call it.
bool stopFileExists(const std::filesystem::path& file) noexcept;

/// Stops a source before a deadline, or when a file appears. It checks the clock every 20 ms. It
/// checks for the file twice a second, on a separate thread that is abandoned if the file system
/// hangs. A relative path survives a `chdir`.
class StopTriggers {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    /// The stop comes at this time, or earlier by the time given to `reserve`.
    std::optional<Clock::time_point> deadline = {};
    std::filesystem::path file = {};  ///< The stop file. An empty path means that there is none.
  };

  /// Borrows `stop`. If the deadline has passed or the file exists, `stop` is stopped before this
  /// returns. It waits at most a second for the first check of the file.
  StopTriggers(StopSource& stop, Options options);
  ~StopTriggers();

  /// Makes the stop come this long before the deadline. Any thread may call it.
  void reserve(Clock::duration timeToStop) noexcept { reserved_ = timeToStop; }

 private:
  void checkDeadline();

  StopSource& stop_;
  Options options_;
  std::atomic<Clock::duration> reserved_{Clock::duration()};
  StopSource end_;
  std::unique_ptr<detail::StopFileWatcher> fileWatcher_;
  std::thread watcher_;
};

/// Ends the process with `_exit` if the guard still exists some time after a stop. That works even
/// if the other threads are stuck. For a checkpoint store, it is as safe as a kill.
class ExitGuard {
 public:
  struct Options {
    /// The time allowed from the stop to the end of the process. The system needs time to end a
    /// process, so the guard acts earlier: by a quarter of this time, but by at most a second.
    std::chrono::milliseconds grace{0};
    /// Returns the exit status. It runs on the guard's thread, and must neither block nor throw.
    std::function<int()> status = [] { return kExitSaveFailed; };
    /// Can write a last line to the log. It runs on its own thread for at most 20 ms, and must not
    /// throw.
    std::function<void()> lastWords = [] {};
  };

  /// Whatever the two functions in `options` refer to must outlive the guard. Throws
  /// `std::invalid_argument` unless `grace` is above 0.
  ExitGuard(const StopToken& stop, Options options);
  ~ExitGuard();

 private:
  void watch() const;

  StopToken stop_;
  Options options_;
  StopSource stopOrEnd_;
  StopSource end_{StopToken()};
  std::thread watcher_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
