// Runs the drilled command for one time slot, and ends the slot with a signal.

#pragma once

#include <chrono>

#include "fermata/workers.hpp"
#include "tools/drill/drill_config.hpp"

namespace fermata::tools {

using Seconds = std::chrono::duration<double>;

/// One start of the drilled command, and how it ended.
struct Slot {
  WorkerResult result;
  Seconds time{0};
  int signal = 0;  ///< The signal that was sent, or 0 if the command ended first.
  Seconds timeToStop{0};
  bool changedFolder = false;
};

/// Starts the command, and sends `signal` after `length`. If the grace period then passes, it sends
/// SIGKILL. The output is appended to `folder` + ".log". Throws `Stopped` or `std::system_error`.
Slot runSlot(const DrillConfig& config, const Path& folder, Seconds length, int signal,
             const StopToken& stop);

}  // namespace fermata::tools
