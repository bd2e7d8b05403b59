#include "trainer/train/limits.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace fermata::trainer {
namespace {

using namespace std::chrono_literals;

double inSeconds(Limits::Milliseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Limits::Limits(const StopTriggers::Options& options, StopSource& stop, Reporter reporter)
    : stop_(stop), reporter_(std::move(reporter)), triggers_(stop, options) {
  if (!options.deadline) return;
  limit_ = std::chrono::ceil<Milliseconds>(*options.deadline - StopTriggers::Clock::now());
  reserveFor(0ms);
}

/// A stop may find a save under way, and need a second. Clocks and disks are also less even over
/// hours than over seconds. A quarter of the limit stays for work, so that the run gets on.
Limits::Milliseconds Limits::reserveFor(Milliseconds save) {
  const Milliseconds margin = 250ms + std::min<Milliseconds>(*limit_ / 100, 1min);
  const Milliseconds reserved = std::min(2 * save + margin, *limit_ * 3 / 4);
  triggers_.reserve(reserved);
  return reserved;
}

void Limits::expectSave(std::uint64_t bytes, Milliseconds remembered) {
  if (!limit_) return;
  constexpr std::uint64_t kSlowBytesPerMillisecond = 100'000;
  measuring_ = remembered == 0ms;
  const Milliseconds save =
      measuring_ ? Milliseconds(bytes / kSlowBytesPerMillisecond) : remembered;
  const Milliseconds reserved = reserveFor(save);
  reporter_.info(
      fmt::format("The run stops {:.2f} s before its time limit of {:.1f} s, {}",
                  inSeconds(reserved), inSeconds(*limit_),
                  measuring_ ? "until a save after the first update has been timed"
                             : fmt::format("since a save has taken {:.2f} s", inSeconds(save))));
  if (!measuring_ && reserved < save) reporter_.warn("The time limit may be too short for a save");
}

void Limits::measureIfNeeded() {
  if (std::exchange(measuring_, false)) stop_.requestSave();
}

void Limits::noteSave(Milliseconds time) {
  slowest_ = std::max(slowest_.load(), time);
  if (limit_) reserveFor(slowest_);
}

}  // namespace fermata::trainer
