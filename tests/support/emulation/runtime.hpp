// This file declares what the emulated runtime shares with the emulated libraries and device code.

#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "support/emulation/streams.hpp"

struct CUstream_st {  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.
  int device;
  fermata::emulation::StreamId id;
  bool asked = false;
};

namespace fermata::emulation {

/// Counts a call, and returns its error: an injected one, or the permanent one after a fault.
cudaError_t beginCall();

/// Queues `work`. Fails unless `stream` belongs to the calling thread's device.
cudaError_t submit(cudaStream_t stream, Work kind, std::function<void()> work);

/// Queues `kernel` to be run once for each thread. `function` is the kernel function that it calls.
cudaError_t launchKernel(const cudaLaunchConfig_t& config, const void* function,
                         std::function<void()> kernel);

}  // namespace fermata::emulation
