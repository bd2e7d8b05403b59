// Decides what a mirror's thread does next, and how long the end of a run waits for it.

#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "fermata/workers.hpp"
#include "mirror/uploader.hpp"

namespace fermata::detail {

/// Runs the uploader on a thread, and tries again whatever fails. The newest generation comes
/// first. Pruning and caches are chores, which follow each upload, and which a stop ends.
class UploadQueue {
 public:
  /// It borrows `site` and `uploader`.
  UploadQueue(const MirrorSite& site, Uploader& uploader, StopToken stop);
  /// Abandons all that is unfinished.
  ~UploadQueue();

  /// It takes the place of any earlier offer that isn't kept for good.
  void offer(Offer offer);
  void startCaches();
  /// As `Mirror::finish`.
  void finish();
  bool hasGivenUp();

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  enum class Task { None, Upload, Prune, Caches, CleanUp };

  void work();
  Task nextTask() const;
  void run(Task task, Lock& lock);
  void upload(Lock& lock);
  void noteFailure(Task task, const std::string& cause);
  void interrupt();
  std::chrono::duration<double> timeLeft() const;
  std::string reasonToGiveUp(Clock::time_point began) const;

  const MirrorSite& site_;
  Uploader& uploader_;
  const StopToken stop_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Offer> pending_;  // The newest is last. One stays here until it has arrived.
  bool pruneIsDue_ = false;
  bool cachesAreDue_ = false;
  bool cleanUpIsDue_ = true;
  bool finishing_ = false;
  bool ending_ = false;
  std::string givenUp_;  // Why the last generation will never arrive.

  Task running_ = Task::None;
  Task last_ = Task::None;
  std::optional<StopSource> attempt_;
  Clock::time_point attemptBegan_;
  Clock::duration lastUpload_{};

  int failures_ = 0;  // The uploads that have failed in a row.
  std::string lastCause_;
  Clock::time_point failedAt_;
  Clock::time_point retryAt_;
  Clock::time_point choresAt_;
  std::optional<Clock::time_point> warnedAt_;

  WorkerGroup thread_{StopToken()};
};

}  // namespace fermata::detail
