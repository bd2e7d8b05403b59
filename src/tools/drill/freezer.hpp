// Suspends a job at each change to its folder, so that a signal can land at an exact point of a
// save.
//
// A small file is written in microseconds, long before a watcher could react. But inotify can send
// a signal of our choice for each event, from within the system call that caused it. With SIGSTOP,
// the job stands still on its way out of that call. One inotify instance can signal only one
// process group, so each group of the job gets its own.

#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <vector>

#include "tools/drill/folder_watch.hpp"
#include "workers/job_processes.hpp"

namespace fermata::tools {

/// Call `isHolding`, then look at the job's events, and then call `resume` or `disarm`. In that
/// order, the job never moves past an event unseen.
class Freezer {
 public:
  explicit Freezer(Path folder) : folder_(std::move(folder)) {}
  /// Lets the job go on.
  ~Freezer();

  /// Covers the job's present processes. Throws `std::system_error`.
  void cover(const std::vector<detail::JobProcess>& processes);
  bool isHolding() const;
  /// Lets the job go on to its next event, if it is `held`. Returns whether it is about to be.
  bool resume(bool held);
  /// Suspends nothing from now on, but leaves the job as it is.
  void disarm();

 private:
  using Clock = std::chrono::steady_clock;

  void continueAll() const;

  Path folder_;
  std::map<pid_t, std::unique_ptr<FolderWatch>> groups_;
  std::vector<pid_t> members_;
  std::optional<Clock::time_point> signalled_;
};

}  // namespace fermata::tools
