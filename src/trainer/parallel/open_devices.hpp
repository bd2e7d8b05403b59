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
  std::vector<int> gpus;  ///< Those listed.
  bool fp16 = false;
  bool nccl = true;
  /// The run judges a missing GPU, once it knows what it has saved.
  bool forTraining = false;
};

/// Starts the back ends, and logs which. `threads` are the CPU's. The ranks of one machine share
/// out what isn't listed. Throws as `MissingGpu::refuseCpuFallback` does if a GPU was asked for,
/// `Stopped`, or what a back end throws.
Devices openDevices(const DeviceChoice& choice, int threads, const RankInfo& rankInfo,
                    const StopToken& stop, const LogSink& log);

}  // namespace fermata::trainer
