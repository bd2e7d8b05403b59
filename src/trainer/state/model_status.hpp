// Finds the status of the trainer's run, from its store and the files beside it.

#pragma once

#include "tools/status/run_status.hpp"

namespace fermata::trainer {

using tools::RunStatus;

/// Changes nothing. Throws `Stopped`, or `InputError` if there is no run of that name.
RunStatus statusOf(FileSystem& files, const Path& model, const StopToken& stop);

}  // namespace fermata::trainer
