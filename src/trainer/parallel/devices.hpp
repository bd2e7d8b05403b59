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

/// Why the CPU stands in for a GPU.
struct MissingGpu {
  std::string cause;
  std::string asked;     ///< What --devices names, as in "GPU 0". Empty if it wasn't given.
  bool isThere = false;  ///< The machine has a GPU, which can't be used.

  /// Returns only if the CPU will do: for a run that has had no GPU, on a machine that has none.
  /// `lastDevice` is the kind that the run was saved on, if any. Throws `InputError` if --devices
  /// is at fault, and `std::runtime_error` if the machine is, since another machine may do.
  void refuseCpuFallback(const std::string& lastDevice) const;
};

/// The back ends of one process.
struct Devices {
  std::vector<std::unique_ptr<kernels::Backend>> backends;
  std::unique_ptr<kernels::PeerCopier> copier;  ///< If there are several.
  bool fp16 = false;                            ///< They are GPUs, and were opened for --fp16.
  std::optional<MissingGpu> missingGpu;

  /// The type of a model's activations: bfloat16 if that was asked for and all the devices support
  /// it. It logs the choice.
  kernels::Type choosePrecision(const ModelConfig& model, const LogSink& log) const;
  /// "CPU, on 2 ranks" or "NVIDIA L4, in bfloat16", say. Runs that differ in this round
  /// differently.
  std::string describe(kernels::Type precision, int ranks) const;
};

}  // namespace fermata::trainer
