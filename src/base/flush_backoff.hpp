#pragma once

#include <chrono>

namespace fermata::trainer {

/// Tells long work when to keep its progress: soon at first, so that even a process that is soon
/// killed gets something done, and then ever more rarely.
class FlushBackoff {
 public:
  bool isDue() const {
    const Clock::time_point now = Clock::now();
    return now - kept_ > std::chrono::milliseconds(500) + (now - started_) / 8;
  }
  void noteFlush() { kept_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point started_ = Clock::now();
  Clock::time_point kept_ = started_;
};

}  // namespace fermata::trainer
