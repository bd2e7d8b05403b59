// The options of `fermata train` as typed values. Other folders get only their own part of them.
#pragma once

#include "cli/logger.hpp"
#include "fermata/limits.hpp"
#include "trainer/commands/config_files.hpp"
#include "trainer/parallel/mpi_session.hpp"
#include "trainer/parallel/open_devices.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

struct Settings {
  SignalPolicy signals;
  StopTriggers::Options limits;
  std::chrono::milliseconds grace{0};  ///< 0 if there is no --grace.
  std::optional<int> stopFileStatus;
  RankConfig ranks;
  LogConfig log;
  DeviceChoice device;
  int threads = 1;  ///< For training on the CPU, and by default for preparing data.
  TrainSettings train;
  Words remarks;  ///< Lines for the log, on what was chosen and what has no effect.

  /// The exit status of a run that `stop` has stopped.
  int statusOf(const StopToken& stop) const;
  /// That status, without looking for the stop file, since a file system may hang.
  int quickStatusOf(const StopToken& stop) const;
};

/// Throws an `InputError` that names the option at fault.
Settings makeSettings(const Config& config);

}  // namespace fermata::trainer
