// Holds the back ends that a process computes on, and the reason if it has no GPU.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fermata/log.hpp"
#include "kernels/peer_copier.hpp"
#include "trainer/model/model_config.hpp"

namespace fermata::trainer {

inline constexpr const char* kWayToTheCpu = "give --cpu-threads N to use the CPU";

/// Says why the CPU is used instead of a GPU.
struct MissingGpu {
  std::string cause;
  std::string asked;     ///< What --devices names, such as "GPU 0", or else an empty text.
  bool isThere = false;  ///< The machine has a GPU, but it can't be used.

  /// Throws unless the CPU is acceptable: no GPU was asked for, the run has not used one, and the
  /// machine has none. `lastDevice` is the kind of device that the run was saved on, if any. The
  /// error is `InputError` if --devices is at fault. It is `std::runtime_error` if the machine is
  /// at fault, since the run may work on another machine.
  void refuseCpuFallback(const std::string& lastDevice) const;
};

/// The back ends of one process.
struct Devices {
  std::vector<std::unique_ptr<kernels::Backend>> backends;
  std::unique_ptr<kernels::PeerCopier> copier;  ///< It is set if several back ends train.
  std::vector<kernels::Backend*> gpus;          ///< The back ends, if they are GPUs.
  bool nccl = true;
  bool fp16 = false;  ///< The devices are GPUs that were opened for --fp16.
  std::optional<MissingGpu> missingGpu;

  /// Returns the type of a model's activations, and logs the choice. It is bfloat16 if that was
  /// asked for and all the devices support it.
  kernels::Type choosePrecision(const ModelConfig& model, const LogSink& log) const;
  /// Returns a text such as "CPU" or "NVIDIA L4, in bfloat16". Runs with different texts round
  /// differently.
  std::string describe(kernels::Type precision) const;
};

}  // namespace fermata::trainer
