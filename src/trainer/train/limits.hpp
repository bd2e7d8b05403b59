#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>

#include "fermata/limits.hpp"
#include "trainer/os/reporter.hpp"

namespace fermata::trainer {

/// Obeys --stop-file and --time-limit, and for the latter keeps track of how long a save takes.
class Limits {
 public:
  using Milliseconds = std::chrono::milliseconds;

  Limits(const StopTriggers::Options& options, StopSource& stop, Reporter reporter);

  /// Before training. `remembered` is an earlier process's `saveTime`, or 0.
  void expectSave(std::uint64_t bytes, Milliseconds remembered);
  /// After each update. Asks for one early save, if the time limit rests on a guess.
  void measureIfNeeded();
  /// Any thread may call it.
  void noteSave(Milliseconds time);

  /// This process's slowest save, or 0.
  Milliseconds saveTime() const { return slowest_; }

 private:
  Milliseconds reserveFor(Milliseconds save);

  StopSource& stop_;
  Reporter reporter_;
  std::optional<Milliseconds> limit_;
  StopTriggers triggers_;

  std::atomic<Milliseconds> slowest_{Milliseconds(0)};
  bool measuring_ = false;
};

}  // namespace fermata::trainer
