// Runs one child process to its end. A stop terminates the child's whole tree and throws `Stopped`.
// If the child can't be started, these functions throw `std::system_error`.

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fermata/workers.hpp"

namespace fermata {

/// Runs a program with no input, and collects its standard output.
WorkerResult runProgram(std::vector<std::string> command, const StopToken& stop);

/// Runs work that can't be cancelled, in a copy of this process that has no other threads. The
/// output is what `work` returns, or else the message of what it throws.
WorkerResult runInChild(const std::function<std::string()>& work, const StopToken& stop);

/// A preemption may reach the other end of a pipe, or a child, before it reaches this process.
/// When one of those ends unexpectedly, this is how long to wait for the signal.
inline constexpr std::chrono::seconds kPreemptionLag{2};

}  // namespace fermata
