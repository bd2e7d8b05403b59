#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <utility>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata::trainer {

/// Turns signals into events for one thread, while it lives. It leaves ignored signals so, and
/// replaces all other handlers: a launcher must never leave ahead of its workers. One per process.
class SignalRelay {
 public:
  /// Those in `stopping` also stop the source, from the handler, since the thread may be waiting
  /// for a log that nobody reads. Throws `std::system_error`.
  SignalRelay(StopSource& stop, const std::vector<int>& stopping, std::vector<int> others);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  /// The next that has come, or nothing if none does within `time`.
  std::optional<int> next(std::chrono::milliseconds time) const;

 private:
  int readEnd_ = -1;
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace fermata::trainer
