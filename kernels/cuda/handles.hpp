#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <type_traits>

// Owners of what CUDA hands out. Each borrows its device, which must be the calling thread's.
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

/// Nothing queued may use it when it goes.
using Memory = Owned<void*>;

Memory deviceMemory(Device& device, std::size_t bytes);
/// Host memory that the device copies to and from while the host goes on.
Memory pinnedMemory(Device& device, std::size_t bytes);

/// A place in a stream. Before the first `record` there is nothing to wait for.
class Event {
 public:
  enum class Timing { Off, On };

  explicit Event(Device& device, Timing timing = Timing::Off);

  /// Moves it behind all that `stream` holds now.
  void record(cudaStream_t stream);
  /// Blocks the host until the device has reached it.
  void wait();

  cudaEvent_t get() const { return event_.get(); }

 private:
  Device& device_;
  Owned<cudaEvent_t> event_;
};

/// Runs its work in order, and in no order with any other stream unless it is told to `follow`.
class Stream {
 public:
  explicit Stream(Device& device);

  /// What is queued from now on starts after all that `other` holds now. The host doesn't wait.
  void follow(const Stream& other);
  void copy(const void* from, void* to, std::size_t bytes, cudaMemcpyKind direction);
  bool isEmpty();
  /// Blocks the host until the stream is empty, or the device has failed.
  void drain() noexcept;

  cudaStream_t get() const { return stream_.get(); }

 private:
  Device& device_;
  Owned<cudaStream_t> stream_;
  Event followed_;
};

}  // namespace fermata::kernels::cuda
