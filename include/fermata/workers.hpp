// Runs background tasks and child processes, and makes sure that none of them outlives a stop.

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

/// Describes a child process. The child has its own process group and default signal dispositions.
/// Apart from the standard streams, it inherits none of the host's descriptors or locks.
///
/// A subreaper process sits between the host and the child. It adopts any process that the child
/// orphans, even after `setsid`, and kills them all when the host dies. The subreaper is a fork of
/// the host, so any memory that the host writes while it lives exists twice.
struct ChildProcess {
  /// What the child runs. One choice is a program, which is looked up in PATH, and its arguments.
  /// If the program can't be run, the status is 126 or 127. The other choice is a function that
  /// returns the status. It runs in a copy of the host that has no other threads.
  std::variant<std::vector<std::string>, std::function<int()>> body = {};
  /// Standard output and standard error are appended to this file. If the path is empty, standard
  /// output is collected in `WorkerResult::output`.
  std::filesystem::path log = {};
  /// How long the child's descendants may run on after its end, before they are terminated.
  std::chrono::milliseconds linger{0};
  /// These give the child the host's standard input, and the host's standard output if there is no
  /// `log`. By default the child has no input.
  bool sharesInput = false;
  bool sharesOutput = false;
  /// If this is not empty, the child runs only on these CPUs. If it may use none of them, the
  /// status is 126.
  std::vector<int> cpus = {};
  /// A program gets these variables in addition to the host's. They override any of the same name.
  std::map<std::string, std::string> environment = {};
  std::vector<int> ignoredSignals = {};
};

struct WorkerResult {
  bool cancelled = false;         ///< The worker never started.
  std::exception_ptr error = {};  ///< What a task threw, or why a child couldn't be started.
  std::chrono::steady_clock::time_point ended = {};

  // The fields below apply only to a child process.
  int status = 0;  ///< The exit status, if `signal` is 0.
  int signal = 0;
  std::string output = {};                  ///< The first 256 MiB of its standard output.
  std::vector<std::string> leftovers = {};  ///< The names of the descendants that outlived it.
  bool outlastedGrace = false;              ///< The child or a descendant had to be killed.
  int process = 0;                          ///< The id that the child had.

  bool succeeded() const { return !cancelled && !error && status == 0 && signal == 0; }
  /// Describes the end in words, such as "exited with 3" or "was killed by SIGKILL".
  std::string ending() const;
};

struct WorkerOptions {
  /// At most this many workers run at once. The others wait, and start in order. 0 means no limit.
  std::size_t mostAtOnce = 0;
  std::chrono::milliseconds grace = std::chrono::seconds(5);  ///< The time from SIGTERM to SIGKILL.
  /// The signal that a stop sends to children. 0 passes on the signal that caused the stop, and
  /// sends SIGTERM if there was none.
  int stopSignal = SIGTERM;
  /// If the stop has a `StopToken::deadline`, children get until just before that, not `grace`.
  bool waitsForDeadline = false;
};

/// Owns background tasks and child processes. A stop terminates them, and so does the destructor.
/// Any thread except a task's own may call it. An id that is unknown, or whose result has been
/// collected, throws `std::out_of_range`.
class WorkerGroup {
 public:
  using Id = std::size_t;
  /// A task has its own thread, so it may block. It must check the stop token.
  using Task = std::function<void(const StopToken&)>;

  explicit WorkerGroup(const StopToken& stop, WorkerOptions options = {});
  ~WorkerGroup();

  /// After a stop or `terminate`, the new worker is cancelled.
  Id add(Task task);
  Id add(ChildProcess child);

  /// Whether any worker is running or pending.
  bool anyRunning() const;
  /// Cancels the workers that have not started, and returns how many there were.
  std::size_t cancelPending();

  /// Sends a signal to a child, and with `wholeTree` to all its descendants too. Returns false
  /// unless the child is running.
  bool signal(Id child, int number, bool wholeTree = false);

  /// Waits until the worker and all its descendants have ended, and collects its result. After a
  /// stop, a child takes at most the grace period, and a task takes as long as it needs to notice.
  /// `waitFor` returns nothing if the time runs out first.
  WorkerResult wait(Id worker);
  std::optional<WorkerResult> waitFor(Id worker, std::chrono::microseconds time);
  /// Waits for all workers, and returns the results not yet collected, in the order in which the
  /// workers were added.
  std::vector<WorkerResult> waitForAll();

  /// Cancels pending workers, and stops the tasks' token. It sends SIGTERM to each child's whole
  /// tree, and SIGKILL after the grace period. Then it works like `waitForAll`. One worker's
  /// failure never keeps the others from being stopped.
  std::vector<WorkerResult> terminate();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
