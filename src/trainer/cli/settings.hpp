#pragma once

#include <string>
#include <vector>

#include "cli/logger.hpp"
#include "fermata/limits.hpp"
#include "fermata/signals.hpp"
#include "trainer/cli/command_line.hpp"
#include "trainer/parallel/mpi_session.hpp"
#include "trainer/parallel/open_devices.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

/// The options as typed values. Other folders get only their own part of it.
struct Settings {
  SignalPolicy signals;
  StopTriggers::Options limits;
  std::chrono::milliseconds grace{0};  ///< 0 for none.
  std::optional<int> stopFileStatus;
  RankConfig ranks;
  LogConfig log;
  DeviceChoice device;
  int threads = 1;      ///< For training on the CPU, and by default for preparing data.
  TrainSettings train;  ///< For that command alone.
  std::vector<std::string> remarks;  ///< For the log: what was chosen, and what has no effect.

  /// The exit status after that stop.
  int statusOf(const StopToken& stop) const;
  /// The same without a look for the stop file, which may hang.
  int quickStatusOf(const StopToken& stop) const;
};

/// Throws an `InputError` that names the option at fault.
Settings makeSettings(const Invocation& invocation);

}  // namespace fermata::trainer
