#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "kernels/operations.hpp"

namespace fermata::kernels {

using ChunkVisitor = std::function<void(std::span<const std::byte>)>;

/// Fills `to` with the chunks that it is shown.
ChunkVisitor copyingTo(std::span<std::byte> to);

/// The sizes of a model that decide whether a back end can compute it in bfloat16.
struct LayerSizes {
  int width;
  int feedForwardWidth;
  int heads;
};

/// A device: its own memory, which the host never touches, and a queue that runs in order. One
/// thread at a time may call it, but for `read`. Results depend on shapes and values, never on
/// timing or threads.
class Backend {
 public:
  virtual ~Backend() = default;

  /// A card's make, or for a processor a name that starts with "CPU", by which ranks tell the two
  /// apart. Back ends that differ in it round differently.
  virtual std::string kind() const = 0;

  /// All the memory that the device has, in bytes.
  virtual std::size_t capacity() const = 0;

  /// Empty if it takes bfloat16 in such a model. Otherwise, a clause that says why it doesn't.
  virtual std::string whyNotBfloat16(const LayerSizes& sizes) const = 0;
  /// Whether `EmbedBackward` must be given its `Segments`.
  virtual bool needsSegments() const = 0;

  /// Uninitialised. Throws `std::bad_alloc`.
  virtual void* allocate(std::size_t bytes) = 0;
  /// Safe while queued operations still use the memory.
  virtual void release(void* memory) noexcept = 0;

  /// Queues a copy. `from` may be reused as soon as this returns.
  virtual void upload(std::span<const std::byte> from, void* to) = 0;
  /// Waits for the queue, then shows the bytes to `visit`, in order, in pieces that split no
  /// element. It works after a stop too. One thread may read while another makes the other calls,
  /// if those leave the bytes alone.
  virtual void read(const void* from, std::size_t bytes, const ChunkVisitor& visit) = 0;

  /// Queues an operation. After a stop it throws `Stopped`, and the outputs of this and any queued
  /// operations are undefined. `Adam` is the exception: it always runs to its end.
  virtual void launch(const Operation& operation) = 0;

  /// As `read`, into host memory. It doesn't get in the way of a `read` on another thread.
  virtual void download(const void* from, std::span<std::byte> to);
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
