// These types own CUDA memory, events and streams. Each borrows its `Device`, which must be the
// calling thread's current one.

#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <type_traits>

namespace fermata::kernels::cuda {

class Device;

template <class Handle>
struct Destroy {
  Device* device = nullptr;
  cudaError_t (*call)(Handle) = nullptr;
  void operator()(Handle handle) const noexcept;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<Handle>>;

/// No queued work may still use the memory when this is destroyed.
using Memory = Owned<void*>;

Memory deviceMemory(Device& device, std::size_t bytes);
/// Allocates page-locked host memory, which the device can copy to and from asynchronously.
Memory pinnedMemory(Device& device, std::size_t bytes);

/// Marks a position in a stream. Before the first `record` there is nothing to wait for.
class Event {
 public:
  enum class Timing { Off, On };

  explicit Event(Device& device, Timing timing = Timing::Off);

  /// Moves the event behind all the work that is now in `stream`.
  void record(cudaStream_t stream);
  /// Blocks the host until the device has reached the event.
  void wait();

  cudaEvent_t get() const { return event_.get(); }

 private:
  Device& device_;
  Owned<cudaEvent_t> event_;
};

/// Runs its work in order. Different streams have no order between them, except through `follow`.
class Stream {
 public:
  explicit Stream(Device& device);

  /// Makes work that is queued from now on wait for all the work that is now in `other`. The host
  /// doesn't wait.
  void follow(const Stream& other);
  void copy(const void* from, void* to, std::size_t bytes, cudaMemcpyKind direction);
  bool isEmpty();
  /// Both block the host until the stream is empty, or the device has failed.
  void wait();
  void drain() noexcept;

  cudaStream_t get() const { return stream_.get(); }

 private:
  Device& device_;
  Owned<cudaStream_t> stream_;
  Event followed_;
};

}  // namespace fermata::kernels::cuda
