// Runs the workers of `fermata run` on leased CPUs and GPUs, and passes signals on to them.

#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "fermata/notices.hpp"
#include "fermata/resources.hpp"

namespace fermata::tools {

struct WorkerPlan {
  std::vector<std::string> command;
  Bundle bundle;
  bool limitsGpus = false;  ///< If it is false, CUDA_VISIBLE_DEVICES is left as it is.
  Path output;              ///< If it is empty, the worker shares the launcher's output.
};

struct LaunchConfig {
  std::vector<WorkerPlan> workers;
  Resources capacity;
  std::chrono::milliseconds grace{0};
  int stopSignal = 0;  ///< The signal that workers get at a stop. 0 passes on the one that came.
  bool failFast = false;
  std::optional<int> stopStatus;
  Cloud cloud = Cloud::None;  ///< Whose preemption notices stop the workers.
};

/// Whether the machine has this CPU and the cgroup allows it, whatever this process's affinity is.
bool mayUseCpu(int cpu);

/// Runs the workers until all have ended, and returns the exit status. It takes over the process's
/// signals, and reaps all of its children. If a lease can never fit, it throws `InputError` before
/// any worker has started.
int launch(const LaunchConfig& config, StopSource& stop, const Reporter& reporter);

}  // namespace fermata::tools
