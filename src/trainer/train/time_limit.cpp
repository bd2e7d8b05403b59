#include "trainer/train/time_limit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace fermata::trainer {
namespace {

using namespace std::chrono_literals;

double inSeconds(Limits::Milliseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Limits::Limits(const StopTriggers::Options& options, StopSource& stop, Reporter reporter)
    : stop_(stop),
      reporter_(std::move(reporter)),
      triggers_(stop, {options.deadline}),
      stopFile_(options.file) {
  if (!options.deadline) return;
  limit_ = std::chrono::ceil<Milliseconds>(*options.deadline - StopTriggers::Clock::now());
  reserve();
}

void Limits::watchStopFile() {
  const std::lock_guard lock(mutex_);
  if (!fileTrigger_) fileTrigger_.emplace(stop_, StopTriggers::Options{.file = stopFile_});
}

/// A stop may find a save under way, and need a second. Clocks and disks are also less even over
/// hours than over seconds.
Limits::Milliseconds Limits::timeToStop() const {
  const Milliseconds margin = 250ms + std::min<Milliseconds>(*limit_ / 100, 1min);
  return std::min(2 * expected_ + margin, *limit_ * 3 / 4);
}

/// Until there is an update to lose, stopping early would only keep a short slot from gaining one.
void Limits::reserve() {
  if (limit_) triggers_.reserve(updated_ ? timeToStop() : std::min(timeToStop(), *limit_ / 8));
}

void Limits::expectSave(std::uint64_t bytes, Milliseconds remembered) {
  if (!limit_) return;
  const std::lock_guard lock(mutex_);
  constexpr std::uint64_t kSlowBytesPerMillisecond = 100'000;
  guessing_ = remembered == 0ms;
  expected_ = guessing_ ? Milliseconds(bytes / kSlowBytesPerMillisecond) : remembered;
  reserve();
  reporter_.info(fmt::format(
      "The run stops {:.2f} s before its time limit of {:.1f} s, {}", inSeconds(timeToStop()),
      inSeconds(*limit_),
      guessing_ ? "until a save after the first update has been timed"
                : fmt::format("since a save has taken {:.2f} s", inSeconds(expected_))));
  if (!guessing_ && timeToStop() < expected_)
    reporter_.warn("The time limit may be too short for a save");
}

void Limits::noteUpdate() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(updated_, true)) return;
  if (guessing_) stop_.requestSave();
  reserve();
}

void Limits::noteSave(Milliseconds time) {
  const std::lock_guard lock(mutex_);
  expected_ = slowest_ = std::max(slowest_, time);
  reserve();
}

Limits::Milliseconds Limits::saveTime() {
  const std::lock_guard lock(mutex_);
  return slowest_;
}

}  // namespace fermata::trainer
