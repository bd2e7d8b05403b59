// Makes a job's saves, in the background if the job allows that.

#pragma once

#include <future>
#include <mutex>
#include <optional>

#include "fermata/scheduler.hpp"
#include "schedule/background_save.hpp"

namespace fermata::detail {

/// Makes one save at a time, and never the same save twice. It borrows all that it is given.
/// Without a store it does nothing. Its calls throw `SaveError` or what the job throws, also for an
/// earlier save.
class Writer {
 public:
  Writer(JobBase& job, const Schedule& schedule, CheckpointStore* store, StopSource& stop,
         const LogSink& log, const std::optional<Progress>& saved);

  /// Returns the progress that is saved. That is an earlier one than was asked for if a stop has
  /// left only the time to finish the save that was under way.
  Progress save(const SaveRequest& request);
  /// Returns at once if the job saves in the background, and no other save is under way.
  void start(const SaveRequest& request);
  /// Waits for the save that is under way. Throws `Stopped` if a stop comes first.
  void finish();

  /// Removes old generations, unless a save is in progress, which does that itself.
  void prune();

  /// Returns once the job's state may change again, or the save has failed and stopped the source.
  /// It doesn't check the stop flag, because a stop would have to wait for the same save.
  void awaitReading();

  /// Whether no save is in progress, and the last one began at least `saveInterval` ago.
  bool intervalHasPassed() const;
  /// Whether no save has been made since the last multiple of `keepEvery`.
  bool isDueToBeKept(const Progress& progress) const;

 private:
  /// Returns false if there is nothing to write.
  bool makeWayFor(const SaveRequest& request);
  void write(const SaveRequest& request, const StopToken& abandoned,
             const std::function<void()>& stateIsRead);
  double shareWritten();

  JobBase& job_;
  const Schedule& schedule_;
  CheckpointStore* store_;
  StopSource& stop_;
  const LogSink& log_;
  SaveClock clock_;
  std::optional<Progress> started_;  // The progress that is saved, or is being saved.
  bool outOfTime_ = false;
  std::future<void> reading_;

  // The save's thread uses these. It holds the mutex to make, restart or drop the draft.
  std::optional<Progress> committed_;
  std::mutex mutex_;
  std::optional<Draft> draft_;  // It stays after an abandoned save, for the next one to write over.
  BackgroundSave background_;
};

inline bool fallsDue(const Amount& period, const Progress& before, const Progress& after) {
  return period.count > 0 &&
         before.in(period.unit) / period.count != after.in(period.unit) / period.count;
}

}  // namespace fermata::detail
