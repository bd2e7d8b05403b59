#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"
#include "fermata/stop.hpp"

namespace fermata::tools {

/// Turns signals into events for one thread, while it lives. It leaves ignored signals so, and
/// replaces all other handlers: a launcher must never leave ahead of its workers. One per process.
class SignalRelay {
 public:
  /// Those in `stopping` also stop the source, from the handler, since the thread may be waiting
  /// for a log that nobody reads. Throws `std::system_error`.
  SignalRelay(StopSource& stop, const std::vector<int>& stopping, std::vector<int> others);
  ~SignalRelay();

  /// The next that has come, or nothing if none does within `time`.
  std::optional<int> next(std::chrono::milliseconds time) const;

 private:
  Descriptor readEnd_;
  Descriptor writeEnd_;
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace fermata::tools
