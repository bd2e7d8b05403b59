#pragma once

#include "fermata/scheduler.hpp"
#include "kernels/backend.hpp"
#include "trainer/train/settings.hpp"

namespace fermata::trainer {

/// What a run borrows from its process.
struct Environment {
  StopSource& stop;
  kernels::Backend& backend;  ///< Watches `stop`.
  FileSystem& files;
  LogSink log;
};

/// Starts the run, resumes it, or finds it finished. Throws `Stopped` if a stop comes while there
/// is nothing new to save, and otherwise fails as `Scheduler::run` does.
Outcome train(const TrainSettings& settings, const Environment& environment);

}  // namespace fermata::trainer
