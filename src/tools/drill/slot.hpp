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
  int signal = 0;  ///< 0 if the command ended before it was sent.
  Seconds timeToStop{0};
  bool changedFolder = false;
};

/// Sends `signal` after `length`, and SIGKILL if the grace passes after that. The output is added
/// to `folder` + ".log". Throws `Stopped` or `std::system_error`.
Slot runSlot(const DrillConfig& config, const Path& folder, Seconds length, int signal,
             const StopToken& stop);

}  // namespace fermata::tools
