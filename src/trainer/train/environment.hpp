// Collects what a training run borrows from its process: the stop flag, devices, ranks, file system
// and log.

#pragma once

#include "cli/reporter.hpp"
#include "fermata/rank_group.hpp"
#include "fermata/scheduler.hpp"
#include "fermata/time_limit.hpp"
#include "trainer/parallel/devices.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

struct Environment {
  StopSource& stop;
  const Devices& devices;  ///< Their back ends check `stop`.
  FileSystem& files;  ///< For the model's own files. Input always comes from the real file system.
  Reporter reporter;
  TimeLimitPlanner& timeLimit;
  RankGroup& ranks;
  /// From its first call on, --stop-file is obeyed. A finished run doesn't call it.
  std::function<void()> watchStopFile = [] {};
  /// It is called as soon as the outcome is saved, before anything is freed.
  std::function<void(const Outcome&)> onOutcome = [](const Outcome&) {};
  /// Turns this rank's error into a message for the leader's log.
  std::function<std::string(const std::exception&)> explain = &std::exception::what;
  /// Gets a share in the run's memory before training starts. A process that exits after the run
  /// keeps it, since the kernel frees it at once, and closing NCCL after a failure may never end.
  std::function<void(std::shared_ptr<void>)> keepUntilExit = [](const std::shared_ptr<void>&) {};
  /// It is called when all is saved on this machine, and only the upload remains.
  std::function<void()> onWaitForMirror = [] {};

  kernels::Backend& backend() const { return *devices.backends.front(); }
};

}  // namespace fermata::trainer
