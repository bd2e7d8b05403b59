#include "kernels/cuda/transfers.hpp"

#include <algorithm>
#include <cstring>

namespace fermata::kernels::cuda {

Transfers::Transfers(Device& device, Stream& compute) : compute_(compute), stream_(device) {
  for (std::size_t i = 0; i < kSlots; ++i) {
    slots_.push_back(
        {pinnedMemory(device, kSlotBytes), deviceMemory(device, kSlotBytes), Event(device)});
  }
}

// Queued operations may still be using `to`. So the bytes cross the bus immediately, while those
// operations run, and wait in a staging buffer for a fast copy within the device.
void Transfers::upload(std::span<const std::byte> from, void* to) {
  for (std::size_t done = 0; done < from.size(); done += kSlotBytes) {
    const std::size_t bytes = std::min(kSlotBytes, from.size() - done);
    Slot& slot = slots_[uploads_++ % kSlots];
    slot.idle.wait();
    std::memcpy(slot.pinned.get(), from.data() + done, bytes);
    stream_.copy(slot.pinned.get(), slot.staging.get(), bytes, cudaMemcpyHostToDevice);
    compute_.follow(stream_);
    compute_.copy(slot.staging.get(), static_cast<std::byte*>(to) + done, bytes,
                  cudaMemcpyDeviceToDevice);
    slot.idle.record(compute_.get());
  }
}

// The device fills the other slots while `visit` works on one.
void Transfers::read(const void* from, std::size_t bytes, const ChunkVisitor& visit) {
  const auto slotAt = [&](std::size_t offset) -> Slot& {
    return slots_[offset / kSlotBytes % kSlots];
  };
  const auto pieceAt = [&](std::size_t offset) { return std::min(kSlotBytes, bytes - offset); };

  // This also makes the copies below wait until all uploads have finished with their slots.
  stream_.follow(compute_);
  std::size_t asked = 0;
  for (std::size_t done = 0; done < bytes; done += kSlotBytes) {
    for (; asked < bytes && asked < done + kSlots * kSlotBytes; asked += kSlotBytes) {
      stream_.copy(static_cast<const std::byte*>(from) + asked, slotAt(asked).pinned.get(),
                   pieceAt(asked), cudaMemcpyDeviceToHost);
      slotAt(asked).idle.record(stream_.get());
    }
    slotAt(done).idle.wait();
    visit({static_cast<const std::byte*>(slotAt(done).pinned.get()), pieceAt(done)});
  }
}

}  // namespace fermata::kernels::cuda
