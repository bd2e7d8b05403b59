// Runs a helper program beside a training, without making a copy of the host's memory.
//
// A `ChildProcess` has a subreaper, which is a fork of the host. While that lives, every page that
// the training writes is copied, and so the state may exist twice. That is no price to pay for each
// upload. A program that is spawned here dies with the host too, and a stop ends its process group.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "fermata/workers.hpp"

namespace fermata::detail {

struct SpawnedProgram {
  std::vector<std::string> command;
  std::map<std::string, std::string> environment;  ///< As in `ChildProcess`.
  std::string input;
};

struct SpawnResult : WorkerResult {
  std::string errors;  ///< Its standard error.
};

/// Returns once the program has ended. If it can't be run, the status is 126 or 127. Throws
/// `Stopped` or `std::system_error`.
SpawnResult spawnAndWait(SpawnedProgram program, const StopToken& stop);

}  // namespace fermata::detail
