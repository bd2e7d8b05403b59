#pragma once

#include "cli/reporter.hpp"
#include "fermata/scheduler.hpp"
#include "trainer/parallel/devices.hpp"
#include "trainer/train/time_limit.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

class RankGroup;

/// What a run borrows from its process.
struct Environment {
  StopSource& stop;
  const Devices& devices;  ///< They watch `stop`.
  FileSystem& files;       ///< For the model's own files. Input comes from the real one.
  Reporter reporter;
  Limits& limits;
  RankGroup* ranks = nullptr;  ///< Null for a process that is alone.
  /// Told as soon as the outcome is saved, before anything is freed.
  std::function<void(const Outcome&)> onOutcome = [](const Outcome&) {};
  /// Puts an error in the words that another rank is to log.
  std::function<std::string(const std::exception&)> explain = &std::exception::what;

  kernels::Backend& backend() const { return *devices.backends.front(); }
  /// Of all ranks, as if each had as many as this one.
  int deviceCount() const;
  /// "CPU, on 2 ranks", or "NVIDIA L4, in bfloat16". Those that differ in it round differently.
  std::string describeDevices(kernels::Type precision) const;
};

}  // namespace fermata::trainer
