#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>

#include "stop/wakeup.hpp"

namespace fermata::detail {

/// One link in a chain of stop flags. The chain of a run ends in the process's own.
struct StopState {
  using Clock = std::chrono::steady_clock;
  static constexpr int kRunning = 0;

  std::atomic<int> cause{kRunning};  ///< A signal's number, or minus a `StopReason::Kind`.
  std::atomic<Clock::rep> since{0};  ///< When the cause came. It is set first.
  std::atomic<std::uint64_t> saveRequests{0};
  std::atomic<std::uint64_t> reportRequests{0};
  Wakeup wakeup;
  std::shared_ptr<StopState> parent;

  static_assert(std::atomic<int>::is_always_lock_free &&
                    std::atomic<std::uint64_t>::is_always_lock_free,
                "signal handlers store to these");

  /// Async-signal-safe. The first cause stands.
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
