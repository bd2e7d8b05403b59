// Delivers signals to the launcher's loop through a pipe.

#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <utility>
#include <vector>

#include "base/descriptor.hpp"
#include "fermata/stop.hpp"

namespace fermata::tools {

/// Turns signals into events for one thread, for as long as it lives. Ignored signals stay ignored.
/// It replaces all other handlers, because a launcher must never exit before its workers. A process
/// may have only one.
class SignalRelay {
 public:
  /// The signals in `stopping` also stop the source. The handler does that itself, because the
  /// thread may be blocked on a log that nobody reads. Throws `std::system_error`.
  SignalRelay(StopSource& stop, const std::vector<int>& stopping, std::vector<int> others);
  ~SignalRelay();

  /// Returns the next signal, or nothing if none comes within `time`.
  std::optional<int> next(std::chrono::milliseconds time) const;

 private:
  Descriptor readEnd_;
  Descriptor writeEnd_;
  std::vector<std::pair<int, struct sigaction>> replaced_;
};

}  // namespace fermata::tools
