#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "support/emulation/streams.hpp"

struct CUstream_st {  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.
  int device;
  fermata::emulation::StreamId id;
  bool asked = false;
};

// What the stand-in runtime shares with the stand-in libraries and with device code.
namespace fermata::emulation {

/// Counts a call, and gives its error: an injected one, or the lasting one after a fault.
cudaError_t beginCall();

/// Fails unless `stream` belongs to the calling thread's device.
cudaError_t submit(cudaStream_t stream, Work kind, std::function<void()> work);

/// Queues `kernel`, to be run for each thread. It calls `function`.
cudaError_t launchKernel(const cudaLaunchConfig_t& config, const void* function,
                         std::function<void()> kernel);

}  // namespace fermata::emulation
