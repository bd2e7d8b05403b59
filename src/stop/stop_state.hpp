// Holds the state that a `StopSource` shares with its tokens, and that signal handlers write to.

#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

#include "stop/wakeup.hpp"

namespace fermata::detail {

/// One link in a chain of stop flags. A run's chain ends in the flag of the whole process.
struct StopState {
  using Clock = std::chrono::steady_clock;
  static constexpr int kRunning = 0;

  std::atomic<int> cause{kRunning};  ///< A signal's number, or minus a `StopReason::Kind`.
  std::atomic<Clock::rep> since{0};  ///< The time of the stop. It is set before `cause`.
  std::atomic<Clock::time_point> deadline{Clock::time_point::max()};
  std::atomic<std::uint64_t> saveRequests{0};
  std::atomic<std::uint64_t> reportRequests{0};
  Wakeup wakeup;
  std::shared_ptr<StopState> parent;

  static_assert(std::atomic<int>::is_always_lock_free &&
                    std::atomic<std::uint64_t>::is_always_lock_free,
                "signal handlers store to these");

  /// This is async-signal-safe. Only the first cause is kept.
  void stop(int newCause, Clock::rep when = Clock::now().time_since_epoch().count()) noexcept {
    if (cause.load() != kRunning) return;
    since = when;
    int expected = kRunning;
    if (cause.compare_exchange_strong(expected, newCause)) wakeup.notify();
  }
};

/// The state that signals set. It is never destroyed, since a signal may come during exit.
const std::shared_ptr<StopState>& processStopState();

}  // namespace fermata::detail
