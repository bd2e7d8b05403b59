// Stops a run early enough that its save is complete before a time limit, such as Slurm's.

#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>

#include "fermata/limits.hpp"
#include "fermata/log.hpp"

namespace fermata {

/// Returns the time until SLURM_JOB_END_TIME, or nothing outside a Slurm job. A time that has
/// already passed is logged and ignored, because the job's limit may have been raised.
std::optional<std::chrono::milliseconds> timeLeftInSlurm(const LogSink& log = discardLog);

/// Requests a stop before a deadline. It leaves time for two saves, each as slow as the slowest
/// that it knows of. Any thread may call it.
class TimeLimitPlanner {
 public:
  using Milliseconds = std::chrono::milliseconds;

  /// Borrows `stop`. Without a `deadline`, it only records the time of the slowest save. Throws
  /// `std::system_error` if it can't start its thread.
  TimeLimitPlanner(std::optional<StopTriggers::Clock::time_point> deadline, StopSource& stop,
                   LogSink log = discardLog);

  /// Call it before training, with the size of a checkpoint. `remembered` is the `saveTime` of an
  /// earlier process, from `LastRun`. If that is 0, the planner assumes a slow disk.
  /// If the run `isMirrored`, it also leaves time for two uploads, on a slow network until one has
  /// been timed.
  void expectSave(std::uint64_t bytes, Milliseconds remembered, bool isMirrored = false);
  /// Call it after each update. If no save has been timed yet, the first call requests one.
  void noteUpdate();
  /// Call it after each save, with the time that the save took.
  void noteSave(Milliseconds time);
  /// Call it after each upload to a mirror, with the time that the upload took.
  void noteUpload(Milliseconds time);
  /// Returns the time of this process's slowest save, or 0 if there was none.
  Milliseconds saveTime() const;

 private:
  Milliseconds timeToStop() const;
  void reserve();

  StopSource& stop_;
  LogSink log_;
  std::optional<Milliseconds> limit_;
  StopTriggers triggers_;

  mutable std::mutex mutex_;
  Milliseconds expected_{0};
  Milliseconds slowest_{0};
  Milliseconds expectedUpload_{0};
  Milliseconds slowestUpload_{0};
  bool guessing_ = false;
  bool updated_ = false;
};

}  // namespace fermata
