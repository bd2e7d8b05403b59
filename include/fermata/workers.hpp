#pragma once

#include <chrono>
#include <csignal>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

/// A child process, in a process group of its own. It has default signal dispositions,
/// and none of the host's other descriptors or locks.
///
/// A keeper process stands between the two. It adopts whatever the child leaves behind, even after
/// `setsid`, and kills all of it when the host dies. The keeper is a fork of the host, so memory
/// that the host writes meanwhile exists twice.
struct ChildProcess {
  /// A program, which is looked for in PATH, and its arguments; if it can't be run, the status is
  /// 126 or 127. Or a function that gives the status, in a copy of the host with no other thread.
  std::variant<std::vector<std::string>, std::function<int()>> body = {};
  /// Both its outputs are appended here. Without one, its standard output is collected.
  std::filesystem::path log = {};
  /// After its end, how long its descendants have to end too, before they are terminated.
  std::chrono::milliseconds linger{0};
  /// It has the host's standard input in place of none, and without a `log`, the host's output.
  bool sharesInput = false;
  bool sharesOutput = false;
  /// The only CPUs that it runs on, unless this is empty. If it may use none, the status is 126.
  std::vector<int> cpus = {};
  /// What a program has besides the host's variables, or in their place.
  std::map<std::string, std::string> environment = {};
  std::vector<int> ignoredSignals = {};
};

struct WorkerResult {
  bool cancelled = false;         ///< It never started.
  std::exception_ptr error = {};  ///< What a task threw, or why there could be no child.
  std::chrono::steady_clock::time_point ended = {};

  // Of a child.
  int status = 0;  ///< If `signal` is 0.
  int signal = 0;
  std::string output = {};                  ///< Its first 256 MiB.
  std::vector<std::string> leftovers = {};  ///< The names of the descendants that outlived it.
  bool outlastedGrace = false;              ///< It or a descendant had to be killed.

  bool succeeded() const { return !cancelled && !error && status == 0 && signal == 0; }
  /// "exited with 3" or "was killed by SIGKILL", say.
  std::string ending() const;
};

struct WorkerOptions {
  std::size_t mostAtOnce = 0;  ///< Others are pending, and start in order. 0 for no limit.
  std::chrono::milliseconds grace = std::chrono::seconds(5);  ///< From SIGTERM to SIGKILL.
  /// What a stop sends in place of SIGTERM. 0 passes on the signal that has caused it, if any.
  int stopSignal = SIGTERM;
};

/// Owns background tasks and child processes. A stop terminates them, as the destructor does.
/// Any thread but a task's may call it. An unknown or collected id is `std::out_of_range`.
class WorkerGroup {
 public:
  using Id = std::size_t;
  /// It has a thread of its own, so it may block. It must heed the token.
  using Task = std::function<void(const StopToken&)>;

  explicit WorkerGroup(const StopToken& stop, WorkerOptions options = {});
  ~WorkerGroup();

  /// After a stop or `terminate`, the new worker is cancelled.
  Id add(Task task);
  Id add(ChildProcess child);

  /// Whether any is running or pending.
  bool anyRunning() const;
  /// Returns how many there were.
  std::size_t cancelPending();

  /// Sends a signal to a child, or to it and all its descendants. False unless it is running.
  bool signal(Id child, int number, bool wholeTree = false);

  /// Waits until the worker and all its descendants have ended, and collects its result. After a
  /// stop that takes at most the grace, and what a task needs to notice. `waitFor` gives nothing if
  /// the time is up first.
  WorkerResult wait(Id worker);
  std::optional<WorkerResult> waitFor(Id worker, std::chrono::microseconds time);
  /// Those not yet collected, in the order in which they were added.
  std::vector<WorkerResult> waitForAll();

  /// Cancels those pending, stops the tasks' token, sends SIGTERM to each child's whole tree and
  /// after the grace SIGKILL, and then does as `waitForAll`. No worker's failure keeps the others
  /// from being stopped.
  std::vector<WorkerResult> terminate();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
