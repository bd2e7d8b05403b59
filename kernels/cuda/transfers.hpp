// This file copies data between the host and a GPU while kernels keep running.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/backend.hpp"
#include "kernels/cuda/handles.hpp"

namespace fermata::kernels::cuda {

/// Moves bytes between host and device through a ring of pinned buffers, on its own stream. The
/// operations on `compute` see each transfer as if it had been queued in order with them.
class Transfers {
 public:
  static constexpr std::size_t kSlots = 4;
  static constexpr std::size_t kSlotBytes = std::size_t{1} << 20;

  Transfers(Device& device, Stream& compute);

  /// These two behave like `Backend::upload` and `Backend::read`.
  void upload(std::span<const std::byte> from, void* to);
  void read(const void* from, std::size_t bytes, const ChunkVisitor& visit);

  void drain() noexcept { stream_.drain(); }

 private:
  struct Slot {
    Memory pinned;
    Memory staging;  // Device memory in which an upload waits for its turn.
    Event idle;      // Recorded after the device's last use of either buffer.
  };

  Stream& compute_;
  Stream stream_;
  std::vector<Slot> slots_;
  std::size_t uploads_ = 0;
};

}  // namespace fermata::kernels::cuda
