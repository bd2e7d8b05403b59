#include "schedule/writer.hpp"

#include <string>
#include <utility>
#include "base/save_error.hpp"

namespace fermata::detail {

Writer::Writer(JobBase& job, CheckpointStore* store, StopSource& stop, const LogSink& log,
               const std::optional<Progress>& saved)
    : job_(job), store_(store), stop_(stop), log_(log), saved_(saved) {}

Writer::~Writer() {
  try {
    finish();
  } catch (const std::exception& error) {
    log_(LogLevel::Warning, std::string("The save that was under way failed: ") + error.what());
  } catch (...) {
    log_(LogLevel::Warning, "The save that was under way failed");
  }
}

bool Writer::begin(const SaveRequest& request) {
  finish();
  if (store_ == nullptr || saved_ == request.progress) return false;
  sameUpdate_ = saved_ && saved_->updates == request.progress.updates;
  saved_ = request.progress;
  began_ = Clock::now();
  return true;
}

void Writer::save(const SaveRequest& request) {
  if (begin(request)) write(request, [] {});
}

void Writer::start(const SaveRequest& request) {
  if (!job_.savesInBackground()) return save(request);
  if (!begin(request)) return;
  std::promise<void> read;
  reading_ = read.get_future();
  writing_ = std::async(std::launch::async, [this, request, given = std::move(read)]() mutable {
    std::promise<void> mine = std::move(given);  // Destroying it after a failure ends the wait too.
    try {
      write(request, [&] { mine.set_value(); });
    } catch (...) {
      stop_.requestStop();  // The run may be in a long step, or waiting for input.
      throw;
    }
  });
}

void Writer::finish() {
  if (writing_.valid()) writing_.get();
}

void Writer::prune() {
  if (store_ != nullptr && !writing_.valid()) store_->prune(stop_.token());
}

void Writer::awaitReading() {
  if (reading_.valid()) std::exchange(reading_, {}).wait();
}

bool Writer::intervalHasPassed(std::chrono::milliseconds interval) const {
  return interval.count() > 0 && Clock::now() - began_ >= interval &&
         (!writing_.valid() || writing_.wait_for(Clock::duration()) == std::future_status::ready);
}

void Writer::write(const SaveRequest& request, const std::function<void()>& stateIsRead) const {
  // A stop may have interrupted the last pruning, and only three may exist at a time.
  store_->prune({});
  try {
    saving([&] {
      Draft draft = store_->begin();
      if (sameUpdate_) draft.markNoUpdate();
      job_.save(draft, request);
      stateIsRead();
      draft.write(kSchedulerFile, formatProgress(request.progress));
      job_.saved(draft.commit());
    });
  } catch (const Stopped&) {
    throw SaveError("the job gave up its save because of the stop");
  } catch (const Halted& halt) {
    throw SaveError(halt.what());
  }
  const auto time = std::chrono::round<std::chrono::milliseconds>(Clock::now() - began_);
  log_(LogLevel::Info, "Saved update " + std::to_string(request.progress.updates) + " in " +
                           std::to_string(time.count()) + " ms");
  // A stop leaves pruning to the next start, but a finished run has no next start.
  store_->prune(request.progress.finished ? StopToken() : stop_.token());
}

}  // namespace fermata::detail
