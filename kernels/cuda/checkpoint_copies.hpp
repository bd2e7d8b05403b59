// This file gives the lanes of a save or a load their access to a GPU's memory.

#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "fermata/file_content.hpp"
#include "kernels/cuda/handles.hpp"

namespace fermata::kernels::cuda {

/// Each copy runs on a stream of its own, beside the kernels on `compute`. Streams and pinned
/// buffers are made when they are first needed, and kept for later saves.
class CheckpointCopies final : public DeviceMemory {
 public:
  CheckpointCopies(Device& device, Stream& compute) : device_(device), compute_(compute) {}
  ~CheckpointCopies() override;

  void synchronize() override;
  std::shared_ptr<std::byte> allocateBuffer(std::size_t size) override;
  void download(const void* from, std::span<std::byte> to) override;
  void upload(Bytes from, void* to) override;
  std::shared_ptr<const std::byte> snapshot(const void* from, std::size_t size) override;

  /// Waits until no snapshot holds memory of the GPU. Throws `Stopped`.
  void awaitSnapshots(const StopToken& stop);

 private:
  /// Lets `enqueue` put work on an idle stream, and waits for that work.
  template <class Enqueue>
  void onIdleStream(const Enqueue& enqueue);
  void copy(const void* from, void* to, std::size_t size, cudaMemcpyKind direction);
  void countSnapshots(int change);

  Device& device_;
  Stream& compute_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Stream>> idleStreams_;
  struct Buffer {
    Memory memory;
    std::size_t size;
    bool inUse;
  };
  std::vector<Buffer> buffers_;
  int snapshots_ = 0;
  std::condition_variable snapshotFreed_;
};

}  // namespace fermata::kernels::cuda
