// This file exposes the parts of a CUDA back end that other code in this folder needs.

#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "fermata/stop.hpp"
#include "kernels/backend.hpp"
#include "kernels/cuda/device.hpp"
#include "kernels/cuda/queue.hpp"

namespace fermata::kernels::cuda {

/// Every back end that `open` returns is a `Gpu`.
class Gpu : public Backend {
 public:
  virtual const StopToken& stop() const = 0;
  virtual Device& device() = 0;
  virtual Queue& queue() = 0;
  /// Returns the stream that operations run on.
  Stream& stream() { return queue().stream(); }
};

/// Holds `Device::lockMemory` for each of these GPUs.
[[nodiscard]] inline std::vector<std::unique_lock<std::mutex>> lockMemory(
    std::span<Gpu* const> gpus) {
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(gpus.size());
  for (Gpu* gpu : gpus) locks.push_back(gpu->device().lockMemory());
  return locks;
}

}  // namespace fermata::kernels::cuda
