#pragma once

#include "fermata/scheduler.hpp"
#include "kernels/backend.hpp"
#include "trainer/os/reporter.hpp"
#include "trainer/train/limits.hpp"
#include "trainer/train/settings.hpp"

namespace fermata::trainer {

/// What a run borrows from its process.
struct Environment {
  StopSource& stop;
  kernels::Backend& backend;  ///< Watches `stop`.
  FileSystem& files;          ///< For the model's own files. Input comes from the real one.
  Reporter reporter;
  Limits& limits;
  /// Told as soon as the outcome is saved, before anything is freed.
  std::function<void(const Outcome&)> onOutcome = [](const Outcome&) {};
};

/// Starts the run, resumes it, or finds it finished. After the end of a stream, the outcome is
/// neither finished nor stopped. Throws `Stopped` if a stop comes while there is nothing new to
/// save, and otherwise fails as `Scheduler::run` does.
Outcome train(const TrainSettings& settings, const Environment& environment);

}  // namespace fermata::trainer
