#include "schedule/background_save.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "base/number.hpp"
#include "base/save_error.hpp"
#include "stop/time_left.hpp"

namespace fermata::detail {

BackgroundSave::~BackgroundSave() {
  try {
    finish();
  } catch (const std::exception& error) {
    log_(LogLevel::Warning, std::string("The save that was under way failed: ") + error.what());
  } catch (...) {
    log_(LogLevel::Warning, "The save that was under way failed");
  }
}

void BackgroundSave::start(Task task) {
  finish();
  abandoned_.emplace(StopToken());
  endedOrStopped_.emplace(stop_.token());
  task_ = std::async(std::launch::async, [this, work = std::move(task)] {
    try {
      work(abandoned_->token());
    } catch (...) {
      stop_.requestStop();
      throw;
    }
    endedOrStopped_->requestStop();
  });
}

bool BackgroundSave::isRunning() const {
  return task_.valid() && task_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

bool BackgroundSave::awaitUnlessStopped() const {
  while (isRunning() && endedOrStopped_->token().sleepFor(std::chrono::days(1))) {
  }
  return !isRunning() || !stop_.token().stopRequested();
}

void BackgroundSave::finish() {
  if (task_.valid()) task_.get();
}

void BackgroundSave::abandon() {
  if (task_.valid()) abandoned_->requestStop();
  finish();
}

void SaveClock::noteStart(Clock::duration waited) {
  timedFrom_ = began_ = Clock::now();
  shardIsWritten_ = false;
  waitingSince_ = Clock::time_point::max();
  waitedBefore_ = waited;
  stall_.reset();
}

void SaveClock::noteShardIsWritten() {
  lastSave_ = Clock::now() - began_;
  shardIsWritten_ = true;
}

void SaveClock::noteStateIsRead() {
  const Clock::time_point now = Clock::now();
  stall_ = waitedBefore_ + (now - std::min(now, waitingSince_.load()));
}

std::chrono::milliseconds SaveClock::noteCommit(std::uint64_t update, const LogSink& log) {
  lastSave_ = Clock::now() - timedFrom_;
  const auto time = std::chrono::ceil<std::chrono::milliseconds>(lastSave_.load());
  std::string line =
      "Saved update " + std::to_string(update) + " in " + std::to_string(time.count()) + " ms";
  if (stall_) line += "; training waited " + formatNumber(1e3 * secondsIn(*stall_), 1) + " ms";
  log(LogLevel::Info, line);
  return time;
}

bool SaveClock::hasPassed(std::chrono::milliseconds interval) const {
  return interval.count() > 0 && Clock::now() - began_ >= interval;
}

bool SaveClock::isTooLateToOvertake(double shareWritten, const StopToken& stop) const {
  using Seconds = std::chrono::duration<double>;
  // The first few chunks say little about the pace, and a save that has written all is only
  // syncing.
  const bool showsPace = !shardIsWritten_ && shareWritten >= 0.05 &&
                         (shareWritten < 1 || lastSave_.load().count() == 0);
  const Seconds whole =
      showsPace ? Seconds(Clock::now() - began_) / shareWritten : Seconds(lastSave_.load());
  return timeLeft(stop, grace_, deadline_) < 1.2 * whole;
}

void logLackOfTime(std::uint64_t saved, std::uint64_t reached, const LogSink& log) {
  log(LogLevel::Warning, "There is no time to save update " + std::to_string(reached) +
                             ", so the save of update " + std::to_string(saved) + " is finished");
}

void savingToTheEnd(const std::function<void()>& work) {
  try {
    saving(work);
  } catch (const Stopped&) {
    throw SaveError("the job gave up its save because of the stop");
  } catch (const Halted& halt) {
    throw SaveError(halt.what());
  }
}

}  // namespace fermata::detail
