#include "schedule/writer.hpp"

#include <utility>

namespace fermata::detail {

Writer::Writer(JobBase& job, const Schedule& schedule, CheckpointStore* store, StopSource& stop,
               const LogSink& log, const std::optional<Progress>& saved)
    : job_(job),
      schedule_(schedule),
      store_(store),
      stop_(stop),
      log_(log),
      clock_(schedule.grace, schedule.deadline),
      started_(saved),
      committed_(saved),
      background_(stop, log) {}

double Writer::shareWritten() {
  const std::lock_guard lock(mutex_);
  return draft_ ? draft_->shareWritten() : 0;
}

bool Writer::makeWayFor(const SaveRequest& request) {
  if (store_ == nullptr || outOfTime_) return false;
  const auto asked = SaveClock::Clock::now();
  const bool isNew = started_ != request.progress;
  if (isNew && !background_.awaitUnlessStopped()) {
    outOfTime_ = clock_.isTooLateToOvertake(shareWritten(), stop_.token());
    if (outOfTime_) logLackOfTime(started_->updates, request.progress.updates, log_);
    if (!outOfTime_) background_.abandon();
  }
  background_.finish();
  if (!isNew || outOfTime_) return false;
  started_ = request.progress;
  clock_.noteStart(SaveClock::Clock::now() - asked);
  return true;
}

Progress Writer::save(const SaveRequest& request) {
  if (makeWayFor(request)) write(request, {}, {});
  return outOfTime_ ? *started_ : request.progress;
}

void Writer::start(const SaveRequest& request) {
  if (!makeWayFor(request)) return;
  if (!job_.savesInBackground() || stop_.token().stopRequested()) return write(request, {}, {});
  const auto read = std::make_shared<std::promise<void>>();
  reading_ = read->get_future();
  background_.start([this, request, read](const StopToken& abandoned) {
    std::once_flag once;
    const auto stateIsRead = [&] {
      std::call_once(once, [&] {
        clock_.noteStateIsRead();
        read->set_value();
      });
    };
    try {
      write(request, abandoned, stateIsRead);
    } catch (...) {
      stop_.requestStop();  // This comes first, so that no update follows the wait.
      stateIsRead();
      throw;
    }
  });
}

void Writer::finish() {
  if (outOfTime_ || !background_.awaitUnlessStopped()) throw Stopped();
  background_.finish();
}

void Writer::prune() {
  if (store_ != nullptr && !background_.isRunning() && !draft_) store_->prune(stop_.token());
}

void Writer::awaitReading() {
  if (!reading_.valid()) return;
  clock_.noteWaiting();
  std::exchange(reading_, {}).wait();
}

bool Writer::intervalHasPassed() const {
  return clock_.hasPassed(schedule_.saveInterval) && !background_.isRunning();
}

bool Writer::isDueToBeKept(const Progress& progress) const {
  return fallsDue(schedule_.keepEvery, started_.value_or(Progress{}), progress);
}

/// Without `stateIsRead`, nobody waits to change the state, and so there is no snapshot.
void Writer::write(const SaveRequest& request, const StopToken& abandoned,
                   const std::function<void()>& stateIsRead) {
  const Progress& progress = request.progress;
  // A stop may have interrupted the last pruning, and the disk may have no room to spare.
  if (!draft_) store_->prune({});
  savingToTheEnd([&] {
    if (const std::lock_guard lock(mutex_); draft_) {
      draft_->restart();
    } else {
      draft_.emplace(store_->begin());
    }
    if (committed_ && committed_->updates == progress.updates) draft_->markNoUpdate();
    if (fallsDue(schedule_.keepEvery, committed_.value_or(Progress{}), progress))
      draft_->keepForGood();
    job_.save(*draft_, request);
    if (stateIsRead && draft_->snapshot()) stateIsRead();
    const bool isWhole = draft_->flush(abandoned);
    if (stateIsRead) stateIsRead();
    if (!isWhole) return;
    draft_->write(kSchedulerFile, formatProgress(progress));
    job_.saved(draft_->commit());
    committed_ = progress;
    clock_.noteCommit(progress.updates, log_);
    const std::lock_guard lock(mutex_);
    draft_.reset();
  });
  // A stop leaves pruning to the next start, but a finished run has no next start.
  if (!draft_) store_->prune(progress.finished ? StopToken() : stop_.token());
}

}  // namespace fermata::detail
