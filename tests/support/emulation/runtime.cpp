// This file emulates the CUDA runtime calls that the back end makes. Calls that free or wait still
// do so when they are made to fail, because the caller can do no more than try.
#include "support/emulation/runtime.hpp"

#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "support/emulation/device_memory.hpp"
#include "support/emulation/machine.hpp"
#include "support/emulation/nccl_ranks.hpp"
#include "support/emulation/threads.hpp"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's headers declare it.
struct CUevent_st {
  int device;
  fermata::emulation::Mark mark;
  /// For an event with timing, this is when the device reached it.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};
// NOLINTEND(readability-identifier-naming)

namespace fermata::emulation {
namespace {

template <class Body>
cudaError_t unlessFailing(Body body) {
  const auto lock = lockMachine();
  const cudaError_t status = beginCall();
  return status != cudaSuccess ? status : body();
}

StreamId idOf(cudaStream_t stream) {
  require(stream != nullptr, "no work goes to the default stream");
  return stream->id;
}

cudaError_t allocateInto(void** result, Space space, std::size_t bytes) {
  return unlessFailing([&] {
    *result = bytes > 0 ? allocate(space, bytes) : nullptr;
    return bytes > 0 && *result == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
  });
}

cudaError_t freeFrom(Space space, void* memory) {
  const auto lock = lockMachine();
  return memory == nullptr || deallocate(space, memory) ? beginCall() : cudaErrorInvalidValue;
}

/// The limit on shared memory for each device and kernel that has asked for a higher one.
std::map<std::pair<int, const void*>, std::size_t> sharedBytesAllowed;

/// These limits are the same for every GPU from compute capability 7.5 on.
bool isWithinLimits(dim3 grid, dim3 block) {
  const auto within = [](std::uint64_t size, std::uint64_t most) {
    return size >= 1 && size <= most;
  };
  return within(grid.x, 0x7FFFFFFF) && within(grid.y, 65535) && within(grid.z, 65535) &&
         within(block.z, 64) && within(std::uint64_t{block.x} * block.y * block.z, 1024);
}

}  // namespace

cudaError_t beginCall() {
  const auto lock = lockMachine();
  if (counts().calls == machine().hangingCall) {
    std::fputs("The emulated GPU hangs\n", stderr);
    while (true) ::pause();
  }
  const bool injected = counts().calls++ == machine().failedCall;
  if (counts().faulted) return cudaErrorIllegalAddress;
  return injected ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t submit(cudaStream_t stream, Work kind, std::function<void()> work) {
  const StreamId id = idOf(stream);
  if (stream->device != currentDevice()) return cudaErrorInvalidResourceHandle;
  enqueue(id, kind, std::move(work));
  return cudaSuccess;
}

cudaError_t launchKernel(const cudaLaunchConfig_t& config, const void* function,
                         std::function<void()> kernel) {
  require(config.numAttrs == 0, "a launch is a plain one");
  return unlessFailing([&] {
    if (machine().kernelImages == 0) return cudaErrorNoKernelImageForDevice;
    if (!isWithinLimits(config.gridDim, config.blockDim)) return cudaErrorInvalidConfiguration;
    const auto allowed = sharedBytesAllowed.find({currentDevice(), function});
    if (config.dynamicSmemBytes >
        (allowed != sharedBytesAllowed.end() ? allowed->second : 48 << 10))
      return cudaErrorInvalidValue;
    return submit(config.stream, Work::Kernel, [config, body = std::move(kernel)] {
      runGrid(config.gridDim, config.blockDim, config.dynamicSmemBytes, body);
    });
  });
}

// These define the functions that NVIDIA declares, because C linkage ignores the namespace.
extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "an emulated fault" : "an emulated error";
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = static_cast<int>(machine().driver);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return unlessFailing([&] {
    if (machine().driver / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
    if (machine().gpus == 0) return cudaErrorNoDevice;
    *count = static_cast<int>(machine().gpus);
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= machine().gpus) return cudaErrorInvalidDevice;
  const auto lock = lockMachine();
  currentDevice() = device;
  counts().selectedGpus |= 1 << device;
  return beginCall();
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  *prop = {.name = "Emulated", .totalGlobalMem = std::size_t{16} << 30};
  prop->major = static_cast<int>(machine().capability / 10);
  prop->minor = static_cast<int>(machine().capability % 10);
  prop->pciBusID = device;
  prop->multiProcessorCount = 132;
  return beginCall();
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* /*func*/) {
  attr->ptxVersion = static_cast<int>(machine().compiledFor);
  return beginCall();
}

cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr, int value) {
  require(attr == cudaFuncAttributeMaxDynamicSharedMemorySize, "only that attribute is set");
  return unlessFailing([&] {
    if (value > 99 << 10) return cudaErrorInvalidValue;  // Every GPU since 8.0 has this much.
    sharedBytesAllowed[{currentDevice(), func}] = value;
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const auto lock = lockMachine();
  *total = machine().memory;
  *free = *total - allocatedBytes();
  return beginCall();
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return allocateInto(devPtr, Space::Device, size);
}
cudaError_t cudaMallocHost(void** ptr, size_t size) {
  return allocateInto(ptr, Space::Pinned, size);
}
// The real `cudaFree` may wait for the device, but doesn't promise to, so this one waits only where
// that can hang: for a transfer between ranks.
cudaError_t cudaFree(void* devPtr) {
  auto lock = lockMachine();
  const Mark transfer = lastRankTransferOn(currentDevice());
  lock.unlock();
  blockUntil(transfer);
  return freeFrom(Space::Device, devPtr);
}
cudaError_t cudaFreeHost(void* ptr) { return freeFrom(Space::Pinned, ptr); }

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = lockMachine();
  require(holds(kind == cudaMemcpyHostToDevice ? Space::Pinned : Space::Device, src, count) &&
              holds(kind == cudaMemcpyDeviceToHost ? Space::Pinned : Space::Device, dst, count),
          "a copy stays within device or pinned allocations, as its direction says");
  return unlessFailing(
      [&] { return submit(stream, Work::Copy, [=] { std::memcpy(dst, src, count); }); });
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return unlessFailing([&] {
    if (count == 0) return cudaSuccess;
    if (!holds(Space::Device, devPtr, count)) return cudaErrorInvalidValue;
    return submit(stream, Work::Fill, [=] { std::memset(devPtr, value, count); });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned /*flags*/) {
  return unlessFailing([&] {
    *pStream = new CUstream_st{currentDevice(), createStream()};
    ++counts().resources;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const auto lock = lockMachine();
  destroyStream(idOf(stream));
  delete stream;
  --counts().resources;
  return beginCall();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  auto lock = lockMachine();
  const Mark end = endOf(idOf(stream));
  lock.unlock();
  blockUntil(end);
  return beginCall();
}

// A stream with queued work is never reported as empty the first time that it is asked.
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const auto lock = lockMachine();
  const Mark end = endOf(idOf(stream));
  const bool empty = reached(end) && !counts().stalled;
  if (std::exchange(stream->asked, !empty)) runUntil(end);
  const cudaError_t status = beginCall();
  return status == cudaSuccess && !empty ? cudaErrorNotReady : status;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return unlessFailing([&] {
    enqueueWait(idOf(stream), event->mark);
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return unlessFailing([&] {
    *event = new CUevent_st{currentDevice()};
    if ((flags & cudaEventDisableTiming) == 0)
      (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
    ++counts().resources;
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const auto lock = lockMachine();
  delete event;
  --counts().resources;
  return beginCall();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return unlessFailing([&] {
    const StreamId id = idOf(stream);
    if (event->device != stream->device) return cudaErrorInvalidResourceHandle;
    if (event->time)
      enqueue(id, Work::Copy, [time = event->time] { *time = std::chrono::steady_clock::now(); });
    event->mark = endOf(id);
    return cudaSuccess;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  auto lock = lockMachine();
  const Mark mark = event->mark;
  lock.unlock();
  blockUntil(mark);
  return beginCall();
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return unlessFailing([&] {
    if (!start->time || !end->time) return cudaErrorInvalidResourceHandle;
    if (!reached(start->mark) || !reached(end->mark)) return cudaErrorNotReady;
    *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}

}  // extern "C"
}  // namespace fermata::emulation
