// Works out how long a process that has been stopped may still take.

#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "fermata/stop.hpp"

namespace fermata::detail {

/// The system needs time to end a process, so an `ExitGuard` acts this long after the stop.
inline std::chrono::milliseconds usablePartOf(std::chrono::milliseconds grace) {
  return grace - std::min(grace / 4, std::chrono::milliseconds(1000));
}

/// The two limits are as in `Schedule`, and the stop may have a deadline of its own. Returns the
/// largest duration if there is no limit.
inline std::chrono::duration<double> timeLeft(
    const StopToken& stop, std::chrono::milliseconds grace,
    std::optional<std::chrono::steady_clock::time_point> deadline) {
  using Seconds = std::chrono::duration<double>;
  Seconds left = Seconds::max();
  for (const auto& limit : {deadline, stop.deadline()}) {
    if (limit) left = std::min<Seconds>(left, *limit - std::chrono::steady_clock::now());
  }
  if (grace.count() > 0 && stop.stopRequested())
    left = std::min<Seconds>(left, usablePartOf(grace) - stop.timeSinceStop());
  return left;
}

}  // namespace fermata::detail
