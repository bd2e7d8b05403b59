#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "fermata/resources.hpp"

namespace fermata::tools {

struct WorkerPlan {
  std::vector<std::string> command;
  Bundle bundle;
  bool limitsGpus = false;  ///< If not, CUDA_VISIBLE_DEVICES is left as it is.
  Path output;              ///< Empty for the launcher's own.
};

struct LaunchConfig {
  std::vector<WorkerPlan> workers;
  Resources capacity;
  std::chrono::milliseconds grace{0};
  int stopSignal = 0;  ///< What workers get for any signal that stops. 0 for that signal.
  bool failFast = false;
  std::optional<int> stopStatus;
};

/// Whether the machine has it and the cgroup allows it, whatever this process's affinity is.
bool mayUseCpu(int cpu);

/// Runs the workers to their ends, and gives the exit status. It takes over the process's signals,
/// and reaps all of its children. Throws `InputError`, before any has started, for a lease that
/// can't fit.
int launch(const LaunchConfig& config, StopSource& stop, const Reporter& reporter);

}  // namespace fermata::tools
