// Starts and supervises one child process, through its subreaper.

#pragma once

#include <sys/types.h>

#include <atomic>

#include "base/descriptor.hpp"
#include "fermata/workers.hpp"

namespace fermata::detail {

/// The host's side of one child process and its subreaper.
class Child {
 public:
  /// Starts the child. Throws `std::system_error`.
  explicit Child(ChildProcess process);
  /// Kills any remaining processes, and reaps the subreaper.
  ~Child();

  /// Sends a signal, or returns false if the child has ended. Any thread may call it.
  bool signal(int number, bool wholeTree) const;

  /// Returns when the child and its descendants have ended. It terminates them after a stop. It
  /// also terminates descendants that outlive the child for too long. Throws `std::system_error`.
  void supervise(const StopToken& stop, const WorkerOptions& options, WorkerResult& result);

 private:
  using Clock = std::chrono::steady_clock;

  void sendSignal(int number, bool wholeTree) const;
  bool await(const StopToken& stop, Clock::time_point until, WorkerResult& result);
  void receiveEvent(WorkerResult& result);
  void collectOutput(std::string& output);

  std::chrono::milliseconds linger_;
  Descriptor socket_;
  Descriptor output_;
  Descriptor events_;  // It is readable when `socket_` or `output_` is.
  pid_t subreaper_ = -1;
  pid_t group_ = -1;
  std::atomic<bool> ended_ = false;
  bool treeEnded_ = false;
};

}  // namespace fermata::detail
