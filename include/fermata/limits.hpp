#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "fermata/stop.hpp"

// Stops that no signal brings, and a bound on the time that a stop takes. Each object has a thread,
// and its constructor throws `std::system_error` if there can be none.
namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

namespace detail {
class StopFileWatcher;
}

/// Whether the file exists, even if a network file system has cached that it doesn't. It may hang
/// as that does. Any thread may call it.
bool stopFileExists(const std::filesystem::path& file) noexcept;

/// Stops a source before a deadline, or when a file appears. It looks at the clock every 20 ms. It
/// looks for the file twice a second, on a thread of its own, which is left behind if the file
/// system hangs. A relative path survives a `chdir`.
class StopTriggers {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    /// The stop comes then, or as much earlier as `reserve` has asked for.
    std::optional<Clock::time_point> deadline = {};
    std::filesystem::path file = {};  ///< May be empty.
  };

  /// Borrows `stop`, and has stopped it on return if either already holds. It waits at most a
  /// second to hear of the file.
  StopTriggers(StopSource& stop, Options options);
  ~StopTriggers();

  /// Makes the stop come this long before the deadline. Any thread may call it.
  void reserve(Clock::duration timeToStop) noexcept { reserved_ = timeToStop; }

 private:
  void look();

  StopSource& stop_;
  Options options_;
  std::atomic<Clock::duration> reserved_{Clock::duration()};
  StopSource end_;
  std::unique_ptr<detail::StopFileWatcher> fileWatcher_;
  std::thread watcher_;
};

/// Ends the process, by `_exit`, if the guard still exists some time after a stop. That works
/// whatever the other threads are stuck in, and is as safe for a checkpoint store as a kill.
class ExitGuard {
 public:
  struct Options {
    /// From the stop to the end of the process. The guard acts a quarter of this earlier, and at
    /// most a second, since the system needs time to end it.
    std::chrono::milliseconds grace{0};
    /// Runs on the guard's thread, and must neither block nor throw.
    std::function<int()> status = [] { return kExitSaveFailed; };
    /// For a last line in the log. It gets a thread of its own and 20 ms. It must not throw.
    std::function<void()> lastWords = [] {};
  };

  /// What the two functions refer to must outlive the guard. Throws `std::invalid_argument` unless
  /// there is a grace.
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
