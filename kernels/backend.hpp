// This file declares the interface that every device implements (memory, copies and a queue of
// operations), and a buffer that owns device memory.

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "fermata/file_content.hpp"
#include "kernels/operations.hpp"

namespace fermata::kernels {

using ChunkVisitor = std::function<void(std::span<const std::byte>)>;

/// Returns a visitor that copies each chunk it receives into `to`, one after another.
ChunkVisitor copyingTo(std::span<std::byte> to);

/// The sizes of a model that decide whether a back end can compute it in bfloat16.
struct LayerSizes {
  int width;
  int feedForwardWidth;
  int heads;
};

/// A device with its own memory, which the host never touches, and a queue that runs operations in
/// order. Only one thread at a time may call it, except for its `DeviceMemory`. Results depend on
/// shapes and values, never on timing or on the number of threads.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Returns the name of the GPU, or for a CPU a name that starts with "CPU". Ranks use that prefix
  /// to tell the two apart. Back ends of different kinds round differently.
  virtual std::string kind() const = 0;

  /// Returns the device's total memory, in bytes.
  virtual std::size_t capacity() const = 0;

  /// Returns a clause that says why the device can't compute such a model in bfloat16, or an empty
  /// string if it can.
  virtual std::string whyNotBfloat16(const LayerSizes& sizes) const = 0;
  /// Whether `EmbedBackward` must be given its `Segments`.
  virtual bool needsSegments() const = 0;

  /// Allocates uninitialised device memory. Throws `std::bad_alloc`.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Frees device memory. This is safe even while queued operations still use the memory.
  virtual void release(void* memory) noexcept = 0;

  /// Queues a copy from the host to the device. `from` may be reused as soon as this returns.
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  /// Waits for the queue, then passes the bytes to `visit` in order, in chunks that never split an
  /// element. It also works after a stop.
  virtual void read(const void* from, std::size_t bytes, const ChunkVisitor& visit) = 0;

  /// Queues an operation. After a stop it throws `Stopped`, and the outputs of this and any queued
  /// operations are undefined. One for which `ignoresStop` is true always runs to its end.
  virtual void launch(const Operation& operation) = 0;

  /// Adds `addend` to `sum` in host memory, with the bits that `sumInto` would give on the device.
  /// It also works after a stop.
  virtual void addOnHost(std::span<float> sum, std::span<const float> addend);

  /// Returns how checkpoints reach the device's memory, or null if the host can address it. Its
  /// calls may overlap the others, as long as those don't change the bytes.
  virtual DeviceMemory* deviceMemory() = 0;

  /// Works like `read`, but copies into host memory.
  void download(const void* from, std::span<std::byte> to);
};

/// Owns an array in a back end's memory, and must not outlive the back end.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Backend& backend, std::size_t size)
      : memory_(static_cast<T*>(backend.allocate(size * sizeof(T))), Release{&backend}),
        size_(size) {}

  T* data() const { return memory_.get(); }
  std::size_t size() const { return size_; }

 private:
  struct Release {
    Backend* backend;
    void operator()(T* memory) const noexcept { backend->release(memory); }
  };

  std::unique_ptr<T, Release> memory_;
  std::size_t size_ = 0;
};

}  // namespace fermata::kernels
