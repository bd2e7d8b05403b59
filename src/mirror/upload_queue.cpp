#include "mirror/upload_queue.hpp"

#include <algorithm>
#include <system_error>
#include <utility>

#include "stop/time_left.hpp"

namespace fermata::detail {
namespace {

using namespace std::chrono_literals;

/// Calls `work` without the lock, and has it again when that returns or throws.
template <class Work>
auto unlocked(std::unique_lock<std::mutex>& lock, const Work& work) {
  lock.unlock();
  const auto lockAgain = [](std::unique_lock<std::mutex>* held) { held->lock(); };
  const std::unique_ptr<std::unique_lock<std::mutex>, decltype(lockAgain)> atEnd(&lock, lockAgain);
  return work();
}

std::string checkpointName(const Offer& offer) {
  return "checkpoint " + std::to_string(offer.generation.id);
}

}  // namespace

UploadQueue::UploadQueue(const MirrorSite& site, Uploader& uploader, StopToken stop)
    : site_(site), uploader_(uploader), stop_(std::move(stop)) {
  const WorkerGroup::Id id = thread_.add([this](const StopToken& /*end*/) { work(); });
  if (const auto failed = thread_.waitFor(id, {})) std::rethrow_exception(failed->error);
}

UploadQueue::~UploadQueue() {
  {
    const Lock lock(mutex_);
    ending_ = true;
    interrupt();
  }
  thread_.terminate();
}

void UploadQueue::interrupt() {
  if (attempt_) attempt_->requestStop();
  changed_.notify_all();
}

/// It leaves the time to end rclone, to write the log and to tell the other ranks.
std::chrono::duration<double> UploadQueue::timeLeft() const {
  return detail::timeLeft(stop_, site_.options.grace, site_.options.deadline) - 200ms;
}

void UploadQueue::offer(Offer offer) {
  Lock lock(mutex_);
  std::erase_if(pending_, [&](const Offer& earlier) {
    return !earlier.generation.keptForGood || earlier.generation.id == offer.generation.id ||
           earlier.generation.id == offer.generation.replaces;
  });
  pending_.push_back(std::move(offer));
  givenUp_.clear();
  retryAt_ = std::min(retryAt_, failedAt_ + 1s);
  changed_.notify_all();
  if (running_ != Task::Upload) return;
  // A stop overtakes an older upload, unless only that one can still arrive in time.
  if (stop_.stopRequested() && timeLeft() > 1.2 * lastUpload_) return interrupt();
  const auto minutes = std::chrono::floor<std::chrono::minutes>(Clock::now() - attemptBegan_);
  if (minutes < 10min) return;
  lock.unlock();
  site_.log(LogLevel::Warning, "An upload to " + site_.subject() + " has been under way for " +
                                   std::to_string(minutes.count()) +
                                   " minutes, so the later checkpoints are only on this machine");
}

void UploadQueue::startCaches() {
  const Lock lock(mutex_);
  cachesAreDue_ = true;
  changed_.notify_all();
}

UploadQueue::Task UploadQueue::nextTask() const {
  const Clock::time_point now = Clock::now();
  const bool uploads = !pending_.empty() && now >= retryAt_;
  if (stop_.stopRequested() || (finishing_ && !pending_.empty()))
    return uploads ? Task::Upload : Task::None;
  if (pruneIsDue_) return Task::Prune;
  // If the uploads never catch up, the caches get every second turn.
  const bool doesChores = !finishing_ && now >= choresAt_;
  if (doesChores && cachesAreDue_ && (!uploads || last_ == Task::Upload)) return Task::Caches;
  if (uploads) return Task::Upload;
  return doesChores && cleanUpIsDue_ && last_ != Task::None ? Task::CleanUp : Task::None;
}

void UploadQueue::work() {
  for (Lock lock(mutex_); !ending_;) {
    const Task task = running_ = nextTask();
    if (task == Task::None) {
      const bool awaitsRetry = !pending_.empty() || (cachesAreDue_ && !stop_.stopRequested());
      changed_.wait_for(lock, awaitsRetry ? 50ms : 1h);
      continue;
    }
    attempt_.emplace(task == Task::Upload ? StopToken() : stop_);
    attemptBegan_ = Clock::now();
    if (task != Task::Prune) last_ = task;
    try {
      run(task, lock);
    } catch (const Stopped&) {
      // Something more urgent has come.
    } catch (const std::exception& error) {
      noteFailure(task, error.what());
    }
    running_ = Task::None;
    changed_.notify_all();
  }
}

void UploadQueue::run(Task task, Lock& lock) {
  const StopToken attempt = attempt_->token();
  if (task == Task::Upload) return upload(lock);
  if (task == Task::Caches) {
    cachesAreDue_ = unlocked(lock, [&] { return uploader_.uploadCaches(attempt); });
  } else if (task == Task::CleanUp) {
    cleanUpIsDue_ = false;
    unlocked(lock, [&] { site_.remote.cleanUp(attempt); });
  } else {
    pruneIsDue_ = false;
    std::vector<std::uint64_t> ids(pending_.size());
    std::ranges::transform(pending_, ids.begin(), [](auto& offer) { return offer.generation.id; });
    unlocked(lock, [&] {
      uploader_.refresh(attempt);
      uploader_.prune(ids, attempt);
    });
  }
}

void UploadQueue::upload(Lock& lock) {
  const Offer offer = pending_.back();
  const auto isIt = [&](const Offer& other) { return other.generation.id == offer.generation.id; };
  const StopToken attempt = attempt_->token();
  try {
    if (unlocked(lock, [&] { return uploader_.upload(offer, attempt); })) {
      pruneIsDue_ = true;
      lastUpload_ = Clock::now() - attemptBegan_;
      const auto time = std::chrono::ceil<std::chrono::milliseconds>(lastUpload_);
      unlocked(lock, [&] {
        site_.log(LogLevel::Info, "Mirrored " + checkpointName(offer) + " in " +
                                      std::to_string(time.count()) + " ms");
        if (site_.options.afterUpload) site_.options.afterUpload(time);
      });
    }
  } catch (const std::system_error& error) {
    // The store may have dropped the generation before its files were linked.
    const bool isOutdated = std::ranges::none_of(pending_, isIt);
    if (!isOutdated || error.code() != std::errc::no_such_file_or_directory) throw;
    return;
  }
  std::erase_if(pending_, isIt);
  failures_ = 0;
  warnedAt_.reset();
}

void UploadQueue::noteFailure(Task task, const std::string& cause) {
  const Clock::time_point now = Clock::now();
  std::string line;
  if (task == Task::Upload) {
    lastCause_ = cause;
    failedAt_ = now;
    // A signal to the whole job ends rclone too, so the first retry comes at once.
    const Clock::duration pause = 250ms * ((1 << std::min(failures_++, 8)) - 1);
    const bool isUrgent = finishing_ || stop_.stopRequested();
    retryAt_ = now + (isUrgent ? std::min<Clock::duration>(pause, 500ms) : pause);
    pruneIsDue_ = failures_ > 1;  // What the attempts have left must not fill the mirror.
    if (failures_ == 1 && isUrgent) return;
    line = "The upload to " + site_.subject() + " has failed, and is tried again. Until then, " +
           "the last checkpoint is only on this machine";
  } else {
    choresAt_ = now + 10s;
    if (failures_ > 0 || stop_.stopRequested()) return;
    line = task == Task::Prune ? "Old checkpoints remain in " + site_.subject()
                               : "A cache has not yet reached " + site_.subject();
  }
  if (warnedAt_ && now - *warnedAt_ < 10s) return;
  warnedAt_ = now;
  site_.log(LogLevel::Warning, line + ": " + cause);
}

std::string UploadQueue::reasonToGiveUp(Clock::time_point began) const {
  const bool hasFailed = failures_ > 0 && failedAt_ >= began;
  if (timeLeft() <= 0s)
    return "the time has run out" + (failures_ > 0 ? ", after this failure: " + lastCause_ : "");
  if (!hasFailed || running_ == Task::Upload) return "";
  const bool knowsDeadline = site_.options.grace.count() > 0 || stop_.deadline();
  if (stop_.stopRequested() && knowsDeadline) return "";
  const auto patience = stop_.stopRequested()
                            ? std::min<std::chrono::milliseconds>(site_.options.timeout, 5s)
                            : site_.options.timeout;
  return Clock::now() - began >= patience ? lastCause_ : "";
}

bool UploadQueue::hasGivenUp() {
  const Lock lock(mutex_);
  return !givenUp_.empty();
}

void UploadQueue::finish() {
  Lock lock(mutex_);
  const Clock::time_point began = retryAt_ = Clock::now();
  finishing_ = true;
  if (running_ == Task::Caches || running_ == Task::CleanUp) interrupt();
  changed_.notify_all();
  if (!pending_.empty() && site_.options.beforeWaiting) unlocked(lock, site_.options.beforeWaiting);

  bool hasSaidSo = false;
  while (!pending_.empty()) {
    if (const std::string reason = reasonToGiveUp(began); !reason.empty()) {
      givenUp_ = site_.notReachedBy(pending_.back().generation.id, reason);
      pending_.clear();
      pruneIsDue_ = false;
      interrupt();
    } else if (Clock::now() - began > 100ms && !std::exchange(hasSaidSo, true)) {
      const std::string line = "Saved on this machine; waiting for the upload of " +
                               checkpointName(pending_.back()) + " to " + site_.subject();
      unlocked(lock, [&] { site_.log(LogLevel::Info, line); });
    } else {
      changed_.wait_for(lock, 10ms);
    }
  }
  // A stop leaves pruning to the next start, but a finished run has no next start.
  while ((pruneIsDue_ || running_ == Task::Prune) && !stop_.stopRequested() && timeLeft() > 0s)
    changed_.wait_for(lock, 10ms);
  finishing_ = false;
  if (!givenUp_.empty()) throw NotMirrored(givenUp_);
}

}  // namespace fermata::detail
