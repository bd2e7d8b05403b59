#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fermata/stop.hpp"

// Work in a process group of its own. A stop kills the group and throws `Stopped`, the group dies
// with this process, and it inherits no lock. Both throw `std::system_error` if there can be no
// child.
namespace fermata::trainer {

struct ChildResult {
  std::string output;
  int status = 0;  ///< Its exit status, if `signal` is 0.
  int signal = 0;

  bool succeeded() const { return status == 0 && signal == 0; }
  /// "exited with 3", say.
  std::string ending() const;
};

/// Runs a program, with no input, and gives its standard output.
ChildResult runProgram(std::vector<std::string> command, const StopToken& stop);

/// For work that can't be cancelled. The output is what `work` returns, or else the message of what
/// it throws. It runs in a copy of this process that has no other threads.
ChildResult runInChild(const std::function<std::string()>& work, const StopToken& stop);

/// A preemption may reach the other end of a pipe, or a child, before it reaches this process.
/// Gives it two seconds, and throws `Stopped` if it comes.
void awaitPreemption(const StopToken& stop);

}  // namespace fermata::trainer
