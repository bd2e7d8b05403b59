// Makes a job's saves, in the background if the job allows that.

#pragma once

#include <chrono>
#include <future>
#include <optional>

#include "fermata/scheduler.hpp"

namespace fermata::detail {

inline constexpr const char* kSchedulerFile = "scheduler.yml";

/// Makes one save at a time, and never the same save twice. It borrows all that it is given. Its
/// waits don't check the stop flag, because a stop would have to wait for the same save. Without a
/// store it does nothing.
class Writer {
 public:
  Writer(JobBase& job, CheckpointStore* store, StopSource& stop, const LogSink& log,
         const std::optional<Progress>& saved);
  /// Waits for a save in progress. It only logs a failure, because another exception is already on
  /// its way to the host.
  ~Writer();

  /// `save`, `start` and `finish` throw `SaveError` or what the job throws, also for an earlier
  /// save. `start` returns at once if the job saves in the background.
  void save(const SaveRequest& request);
  void start(const SaveRequest& request);
  void finish();

  /// Removes old generations, unless a save is in progress, which does that itself.
  void prune();

  /// Returns once the job's state may change again, or the save has failed and stopped the source.
  void awaitReading();

  /// Whether no save is in progress, and the last one began at least `interval` ago. It is always
  /// false for an interval of 0.
  bool intervalHasPassed(std::chrono::milliseconds interval) const;

 private:
  using Clock = std::chrono::steady_clock;

  bool begin(const SaveRequest& request);
  void write(const SaveRequest& request, const std::function<void()>& stateIsRead) const;

  JobBase& job_;
  CheckpointStore* store_;
  StopSource& stop_;
  const LogSink& log_;
  std::optional<Progress> saved_;  // The progress that is saved, or is being saved.
  bool sameUpdate_ = false;        // There was no update between the last two saves.
  Clock::time_point began_ = Clock::now();
  std::future<void> reading_;
  std::future<void> writing_;
};

}  // namespace fermata::detail
