// Draws a progress bar on the last line of the terminal.

#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "fermata/stop.hpp"

namespace fermata {

/// Shows on standard error how much of a task is done, and the time left. Any thread may call it.
class ProgressLine {
 public:
  explicit ProgressLine(StopToken stop) : stop_(std::move(stop)) {}
  ~ProgressLine() { erase(); }

  /// Takes the arguments of `Reporter::progress`. A task that ends quickly is never shown.
  void show(std::string_view task, double share);
  /// Erases the line while `write` writes to the terminal.
  void hideDuring(const std::function<void()>& write);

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
