#include "fermata/time_limit.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/number.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;

std::string inSeconds(std::chrono::duration<double> time, int decimals) {
  return formatNumber(time.count(), decimals) + " s";
}

}  // namespace

std::optional<std::chrono::milliseconds> timeLeftInSlurm(const LogSink& log) {
  using namespace std::chrono;
  const char* given = std::getenv("SLURM_JOB_END_TIME");
  if (given == nullptr) return std::nullopt;
  const seconds end(parseNumber<std::uint32_t>(given).value_or(0));
  const auto left = floor<milliseconds>(end - system_clock::now().time_since_epoch());
  if (left.count() > 0) return left;
  log(LogLevel::Info,
      std::string("SLURM_JOB_END_TIME '") + given + "' is no time to come, and is left aside");
  return std::nullopt;
}

TimeLimitPlanner::TimeLimitPlanner(std::optional<StopTriggers::Clock::time_point> deadline,
                                   StopSource& stop, LogSink log)
    : stop_(stop), log_(std::move(log)), triggers_(stop, {deadline}) {
  if (deadline) limit_ = std::chrono::ceil<Milliseconds>(*deadline - StopTriggers::Clock::now());
  reserve();
}

/// A stop may come during a save, and then need a second save. The margin grows with the limit,
/// because clocks and disks vary more over hours than over seconds.
TimeLimitPlanner::Milliseconds TimeLimitPlanner::timeToStop() const {
  const Milliseconds margin = 250ms + std::min<Milliseconds>(*limit_ / 100, 1min);
  return std::min(2 * (expected_ + expectedUpload_) + margin, *limit_ * 3 / 4);
}

/// Before the first update there is nothing to lose, and an early stop could keep a short time slot
/// from making any progress. So less time is reserved until then.
void TimeLimitPlanner::reserve() {
  if (limit_) triggers_.reserve(updated_ ? timeToStop() : std::min(timeToStop(), *limit_ / 8));
}

void TimeLimitPlanner::expectSave(std::uint64_t bytes, Milliseconds remembered, bool isMirrored) {
  if (!limit_) return;
  const std::lock_guard lock(mutex_);
  constexpr std::uint64_t kSlowBytesPerMillisecond = 100'000;
  guessing_ = remembered == 0ms;
  expected_ = guessing_ ? Milliseconds(bytes / kSlowBytesPerMillisecond) : remembered;
  if (isMirrored && slowestUpload_ == 0ms)
    expectedUpload_ = 1s + Milliseconds(4 * bytes / kSlowBytesPerMillisecond);
  reserve();
  const std::string basis = guessing_ ? "until a save after the first update has been timed"
                                      : "since a save has taken " + inSeconds(expected_, 2);
  log_(LogLevel::Info, "The run stops " + inSeconds(timeToStop(), 2) +
                           " before its time limit of " + inSeconds(*limit_, 1) + ", " + basis);
  if (!guessing_ && timeToStop() < expected_ + slowestUpload_)
    log_(LogLevel::Warning, "The time limit may be too short for a save");
}

void TimeLimitPlanner::noteUpdate() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(updated_, true)) return;
  if (guessing_) stop_.requestSave();
  reserve();
}

void TimeLimitPlanner::noteSave(Milliseconds time) {
  const std::lock_guard lock(mutex_);
  expected_ = slowest_ = std::max(slowest_, time);
  reserve();
}

void TimeLimitPlanner::noteUpload(Milliseconds time) {
  const std::lock_guard lock(mutex_);
  expectedUpload_ = slowestUpload_ = std::max(slowestUpload_, time);
  reserve();
}

TimeLimitPlanner::Milliseconds TimeLimitPlanner::saveTime() const {
  const std::lock_guard lock(mutex_);
  return slowest_;
}

}  // namespace fermata
