// Opens the CPU or the GPUs that the options choose.

#pragma once

#include <vector>

#include "fermata/communicator.hpp"
#include "fermata/log.hpp"
#include "fermata/stop.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::trainer {

struct DeviceChoice {
  enum class Kind { Cpu, ListedGpus, AllGpus, GpuOrCpu };

  Kind kind = Kind::Cpu;
  std::vector<int> gpus;  ///< The GPUs that were listed.
  bool fp16 = false;
  bool nccl = true;
  /// A missing GPU is not yet an error. The run decides that once it knows what it has saved.
  bool forTraining = false;
  bool sharesGradients = true;  ///< Several GPUs then get a `PeerCopier`.
};

/// Starts the back ends, and logs which they are. `threads` applies to the CPU. If no GPUs are
/// listed, the ranks on one machine divide its devices between them. If a GPU was asked for and is
/// missing, it throws as `MissingGpu::refuseCpuFallback` does. It also throws `Stopped`, and what a
/// back end throws.
Devices openDevices(const DeviceChoice& choice, int threads, const RankInfo& rankInfo,
                    const StopToken& stop, const LogSink& log);

}  // namespace fermata::trainer
