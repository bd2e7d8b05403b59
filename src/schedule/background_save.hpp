// Runs a save on its own thread, and decides whether a stop has the time to overtake it.

#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <optional>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

inline constexpr const char* kSchedulerFile = "scheduler.yml";

/// Runs one task at a time, and borrows `stop` and `log`. A task that fails stops the run, because
/// the run may be in a long step, or waiting for input.
class BackgroundSave {
 public:
  using Task = std::function<void(const StopToken& abandoned)>;

  BackgroundSave(StopSource& stop, const LogSink& log) : stop_(stop), log_(log) {}
  /// Waits for the task. It only logs a failure, because another exception is already on its way.
  ~BackgroundSave();

  void start(Task task);
  bool isRunning() const;
  /// Returns false if a stop comes while the task is still running.
  bool awaitUnlessStopped() const;
  /// Both wait for the task, if there is one, and throw what it has thrown.
  void finish();
  void abandon();

 private:
  StopSource& stop_;
  const LogSink& log_;
  std::optional<StopSource> abandoned_;
  std::optional<StopSource> endedOrStopped_;
  std::future<void> task_;
};

/// Times the saves of a run, and compares them with the time that a stop leaves.
class SaveClock {
 public:
  using Clock = std::chrono::steady_clock;

  /// `grace` and `deadline` are as in `Schedule`.
  SaveClock(std::chrono::milliseconds grace, std::optional<Clock::time_point> deadline)
      : grace_(grace), deadline_(deadline) {}

  /// Notes that a save begins, and for how long training has already waited for it.
  void noteStart(Clock::duration waited = {});
  /// Training waits from the first of these until the second, if that is later. The save's own
  /// thread may call the second.
  void noteWaiting() { waitingSince_ = Clock::now(); }
  void noteStateIsRead();
  /// Shards may wait for a whole step between these two, which isn't part of the save's time. The
  /// first is for the save's own thread. The second takes the longest `writingTime` of any rank.
  void noteShardIsWritten();
  void noteAllAreWritten(Clock::duration longest) { timedFrom_ = Clock::now() - longest; }
  Clock::duration writingTime() const { return lastSave_; }
  /// Logs the save, and returns its time. The save's own thread may call it.
  std::chrono::milliseconds noteCommit(std::uint64_t update, const LogSink& log);

  /// Whether the last save began at least `interval` ago. It is always false for an interval of 0.
  bool hasPassed(std::chrono::milliseconds interval) const;
  /// Whether a new save would end too late, going by the pace of the one that is under way.
  bool isTooLateToOvertake(double shareWritten, const StopToken& stop) const;

 private:
  std::chrono::milliseconds grace_;
  std::optional<Clock::time_point> deadline_;
  Clock::time_point began_ = Clock::now();
  Clock::time_point timedFrom_;
  std::atomic<bool> shardIsWritten_ = false;
  std::atomic<Clock::time_point> waitingSince_{Clock::time_point::max()};
  Clock::duration waitedBefore_{};
  std::optional<Clock::duration> stall_;  // It is set if training has gone on during the save.
  std::atomic<Clock::duration> lastSave_{Clock::duration()};
};

/// Logs that a stop keeps the save of `saved`, and so loses the updates up to `reached`.
void logLackOfTime(std::uint64_t saved, std::uint64_t reached, const LogSink& log);

/// Runs a host's part of a save, which may not give up. Throws `SaveError` or what `work` throws.
void savingToTheEnd(const std::function<void()>& work);

}  // namespace fermata::detail
