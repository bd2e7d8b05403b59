#pragma once

#include <chrono>
#include <future>
#include <optional>

#include "fermata/scheduler.hpp"

namespace fermata::detail {

inline constexpr const char* kSchedulerFile = "scheduler.yml";

/// Makes a job's saves, one at a time, and never the same one twice. It borrows all that it is
/// given. Its waits don't heed a stop, which would have to wait for the same save. Without a store
/// it does nothing.
class Writer {
 public:
  Writer(JobBase& job, CheckpointStore* store, StopSource& stop, const LogSink& log,
         const std::optional<Progress>& saved);
  /// Lets a save finish, and logs its failure: another error is on its way to the host.
  ~Writer();

  /// These three throw `SaveError` or what the job throws, also for an earlier save. `start`
  /// returns at once if the job allows that.
  void save(const SaveRequest& request);
  void start(const SaveRequest& request);
  void finish();

  /// Drops old generations, unless a save is under way, which does that itself.
  void tidy();

  /// Returns once the job's state may change again, or the save has failed and stopped the source.
  void awaitReading();

  /// Whether no save is under way, and the last began `interval` ago. Never for 0.
  bool hasRestedFor(std::chrono::milliseconds interval) const;

 private:
  using Clock = std::chrono::steady_clock;

  bool begin(const SaveRequest& request);
  void write(const SaveRequest& request, const std::function<void()>& stateIsRead) const;

  JobBase& job_;
  CheckpointStore* store_;
  StopSource& stop_;
  const LogSink& log_;
  std::optional<Progress> saved_;  // Or being saved.
  bool sameUpdate_ = false;        // As the save before that one.
  Clock::time_point began_ = Clock::now();
  std::future<void> reading_;
  std::future<void> writing_;
};

}  // namespace fermata::detail
