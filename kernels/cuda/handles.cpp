#include "kernels/cuda/handles.hpp"

#include "kernels/cuda/device.hpp"

namespace fermata::kernels::cuda {

template <class Handle>
void Destroy<Handle>::operator()(Handle handle) const noexcept {
  const auto lock = device->lockMemory();
  device->checkCleanUp(call(handle), "freeing a resource");
}

template struct Destroy<void*>;
template struct Destroy<cudaEvent_t>;
template struct Destroy<cudaStream_t>;

Memory deviceMemory(Device& device, std::size_t bytes) {
  void* memory = nullptr;
  cudaError_t status = device.allocate(memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    device.reclaimMemory();
    status = device.allocate(memory, bytes);
  }
  device.check(status, "allocating memory");
  return {memory, {&device, cudaFree}};
}

Memory pinnedMemory(Device& device, std::size_t bytes) {
  void* memory = nullptr;
  const auto lock = device.lockMemory();
  device.check(cudaMallocHost(&memory, bytes), "pinning host memory");
  return {memory, {&device, cudaFreeHost}};
}

Event::Event(Device& device, Timing timing) : device_(device) {
  cudaEvent_t event = nullptr;
  const unsigned flags = timing == Timing::On ? cudaEventDefault : cudaEventDisableTiming;
  device.check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  event_ = {event, {&device, cudaEventDestroy}};
}

void Event::record(cudaStream_t stream) {
  device_.check(cudaEventRecord(get(), stream), "recording an event");
}

void Event::wait() { device_.check(cudaEventSynchronize(get()), "running its queue"); }

Stream::Stream(Device& device) : device_(device), followed_(device) {
  cudaStream_t stream = nullptr;
  device.check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_ = {stream, {&device, cudaStreamDestroy}};
}

void Stream::follow(const Stream& other) {
  // A wait refers to the event as it was recorded at that time, so one event serves all waits.
  followed_.record(other.get());
  device_.check(cudaStreamWaitEvent(get(), followed_.get()), "ordering its streams");
}

void Stream::copy(const void* from, void* to, std::size_t bytes, cudaMemcpyKind direction) {
  device_.check(cudaMemcpyAsync(to, from, bytes, direction, get()), "queueing a copy");
}

bool Stream::isEmpty() {
  const cudaError_t status = cudaStreamQuery(get());
  if (status != cudaErrorNotReady) device_.check(status, "running its queue");
  return status == cudaSuccess;
}

void Stream::wait() { device_.check(cudaStreamSynchronize(get()), "running its queue"); }

void Stream::drain() noexcept {
  device_.checkCleanUp(cudaStreamSynchronize(get()), "running its queue");
}

}  // namespace fermata::kernels::cuda
