// Tells long work, such as preparing a corpus, when to write its progress to disk.

#pragma once

#include <algorithm>
#include <chrono>

namespace fermata {

/// A flush is due soon at first, so that even a process that is soon killed gets something done.
/// After that, flushes come more and more rarely, down to one a minute.
class FlushBackoff {
 public:
  bool isDue() const {
    const Clock::time_point now = Clock::now();
    const Clock::duration wait = std::chrono::milliseconds(500) + (now - started_) / 8;
    return now - flushed_ > std::min<Clock::duration>(wait, std::chrono::minutes(1));
  }
  void noteFlush() { flushed_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point started_ = Clock::now();
  Clock::time_point flushed_ = started_;
};

}  // namespace fermata
