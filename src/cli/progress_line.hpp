#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "fermata/stop.hpp"

namespace fermata {

/// The last line of the terminal on standard error: how far a task is, and the time left. Any
/// thread may call it.
class ProgressLine {
 public:
  explicit ProgressLine(StopToken stop) : stop_(std::move(stop)) {}
  ~ProgressLine() { erase(); }

  /// See `Reporter::progress`. A task that is soon over is never shown.
  void show(std::string_view task, double share);
  /// Erases the line while `write` writes to the terminal.
  void makeWayFor(const std::function<void()>& write);

 private:
  using Clock = std::chrono::steady_clock;
  struct Start {
    Clock::time_point time;
    double share;
  };

  void erase();

  StopToken stop_;
  std::mutex mutex_;
  std::map<std::string, Start> starts_;
  Clock::time_point drawn_;
  bool visible_ = false;
};

}  // namespace fermata
