#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

#include "cli/reporter.hpp"
#include "fermata/limits.hpp"

namespace fermata::trainer {

/// Obeys --stop-file and --time-limit, and for the latter keeps track of how long a save takes.
/// Any thread may call it.
class Limits {
 public:
  using Milliseconds = std::chrono::milliseconds;

  Limits(const StopTriggers::Options& options, StopSource& stop, Reporter reporter);

  /// From now on the stop file is obeyed. A finished run has nothing to stop, and doesn't call it.
  void watchStopFile();

  /// Before training. `remembered` is an earlier process's `saveTime`, or 0.
  void expectSave(std::uint64_t bytes, Milliseconds remembered);
  /// After each update. Asks for one early save, if the time limit rests on a guess.
  void noteUpdate();
  void noteSave(Milliseconds time);

  /// This process's slowest save, or 0.
  Milliseconds saveTime();

 private:
  Milliseconds timeToStop() const;
  void reserve();

  StopSource& stop_;
  Reporter reporter_;
  std::optional<Milliseconds> limit_;
  StopTriggers triggers_;
  std::filesystem::path stopFile_;
  std::optional<StopTriggers> fileTrigger_;

  std::mutex mutex_;
  Milliseconds expected_{0};
  Milliseconds slowest_{0};
  bool guessing_ = false;
  bool updated_ = false;
};

}  // namespace fermata::trainer
