#include "kernels/cuda/checkpoint_copies.hpp"

#include <algorithm>
#include <chrono>

#include "kernels/cuda/device.hpp"

namespace fermata::kernels::cuda {

CheckpointCopies::~CheckpointCopies() { device_.enterToCleanUp(); }

template <class Enqueue>
void CheckpointCopies::onIdleStream(const Enqueue& enqueue) {
  device_.enter();
  std::unique_ptr<Stream> stream;
  if (const std::lock_guard lock(mutex_); !idleStreams_.empty()) {
    stream = std::move(idleStreams_.back());
    idleStreams_.pop_back();
  }
  if (!stream) stream = std::make_unique<Stream>(device_);
  try {
    enqueue(*stream);
  } catch (...) {
    stream->drain();
    throw;
  }
  stream->wait();
  const std::lock_guard lock(mutex_);
  idleStreams_.push_back(std::move(stream));
}

void CheckpointCopies::copy(const void* from, void* to, std::size_t size,
                            cudaMemcpyKind direction) {
  onIdleStream([&](Stream& stream) { stream.copy(from, to, size, direction); });
}

// This keeps a checkpoint from seeing half of an update.
void CheckpointCopies::synchronize() {
  onIdleStream([&](Stream& stream) { stream.follow(compute_); });
}

void CheckpointCopies::download(const void* from, std::span<std::byte> to) {
  copy(from, to.data(), to.size(), cudaMemcpyDeviceToHost);
}

void CheckpointCopies::upload(Bytes from, void* to) {
  copy(from.data(), to, from.size(), cudaMemcpyHostToDevice);
}

std::shared_ptr<std::byte> CheckpointCopies::allocateBuffer(std::size_t size) {
  std::unique_lock lock(mutex_);
  const auto fits = [&](const Buffer& buffer) { return !buffer.inUse && buffer.size >= size; };
  const std::size_t index = std::ranges::find_if(buffers_, fits) - buffers_.begin();
  if (index == buffers_.size()) {
    device_.enter();
    buffers_.push_back({pinnedMemory(device_, size), size, false});
  }
  buffers_[index].inUse = true;
  auto* memory = static_cast<std::byte*>(buffers_[index].memory.get());
  lock.unlock();
  return {memory, [this, index](std::byte* /*memory*/) {
            const std::lock_guard again(mutex_);
            buffers_[index].inUse = false;
          }};
}

void CheckpointCopies::countSnapshots(int change) {
  const std::lock_guard lock(mutex_);
  snapshots_ += change;
  snapshotFreed_.notify_all();
}

// The memory is freed after each save. If a larger batch needs it meanwhile, that allocation waits.
// The driver and cuBLAS can't wait for their own needs, so some memory is left for them.
std::shared_ptr<const std::byte> CheckpointCopies::snapshot(const void* from, std::size_t size) {
  device_.enter();
  std::size_t free = 0;
  std::size_t total = 0;
  device_.check(cudaMemGetInfo(&free, &total), "telling its free memory");
  if (free < size + total / 16) return nullptr;

  countSnapshots(1);
  void* memory = nullptr;
  const cudaError_t status = device_.allocate(memory, size);
  std::shared_ptr<const std::byte> owner(static_cast<std::byte*>(memory), [this](std::byte* held) {
    device_.enterToCleanUp();
    device_.free(held, "freeing a snapshot");
    countSnapshots(-1);
  });
  if (status == cudaErrorMemoryAllocation) return nullptr;
  device_.check(status, "allocating a snapshot");
  copy(from, memory, size, cudaMemcpyDeviceToDevice);
  return owner;
}

void CheckpointCopies::awaitSnapshots(const StopToken& stop) {
  std::unique_lock lock(mutex_);
  const auto allAreFreed = [&] { return snapshots_ == 0; };
  while (!snapshotFreed_.wait_for(lock, std::chrono::milliseconds(2), allAreFreed))
    stop.throwIfStopped();
}

}  // namespace fermata::kernels::cuda
