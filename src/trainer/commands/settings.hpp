// Holds the options of `fermata train` as typed values. Other folders get only their own part.

#pragma once

#include "cli/logger.hpp"
#include "fermata/limits.hpp"
#include "fermata/notices.hpp"
#include "trainer/commands/config_files.hpp"
#include "trainer/parallel/mpi_session.hpp"
#include "trainer/parallel/open_devices.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

struct Settings {
  SignalPolicy signals;
  StopTriggers::Options limits;
  std::chrono::milliseconds grace{0};  ///< It is 0 if there is no --grace.
  std::optional<int> stopFileStatus;
  Cloud cloud = Cloud::None;  ///< The one whose notices stop the run.
  RankConfig ranks;
  LogConfig log;
  DeviceChoice device;
  int threads = 1;  ///< The threads for training on the CPU, and by default for preparing data.
  TrainSettings train;
  Words remarks;  ///< Lines for the log, on what was chosen and what has no effect.

  /// Returns the exit status of a run that `stop` has stopped.
  int statusOf(const StopToken& stop) const;
  /// Works like `statusOf`, but doesn't look for the stop file, since a file system may hang.
  int quickStatusOf(const StopToken& stop) const;
};

/// Throws an `InputError` that names the option at fault.
Settings makeSettings(const Config& config);

}  // namespace fermata::trainer
