#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fermata/workers.hpp"

// One child of a worker group. A stop terminates its whole tree and throws `Stopped`. Both throw
// `std::system_error` if there can be no child.
namespace fermata::trainer {

/// Runs a program, with no input, and gives its standard output.
WorkerResult runProgram(std::vector<std::string> command, const StopToken& stop);

/// For work that can't be cancelled. The output is what `work` returns, or else the message of what
/// it throws. It runs in a copy of this process that has no other threads.
WorkerResult runInChild(const std::function<std::string()>& work, const StopToken& stop);

/// A preemption may reach the other end of a pipe, or a child, before it reaches this process.
/// Gives it that long, and throws `Stopped` if it comes.
inline constexpr std::chrono::seconds kPreemptionLag{2};
void awaitPreemption(const StopToken& stop);

}  // namespace fermata::trainer
