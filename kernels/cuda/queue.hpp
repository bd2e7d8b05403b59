// This file limits how much work is queued on a GPU, so that a stop never has long to wait.

#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "kernels/cuda/handles.hpp"
#include "kernels/cuda/scratch_memory.hpp"
#include "kernels/portable.hpp"

namespace fermata::kernels::cuda {

/// The first stage of a column sum: `count` rows of `cols` floats, one from each block of a kernel.
struct PartialSums {
  float* parts = nullptr;
  int count = 0;
  int cols = 0;
  /// The sum of the parts is added here. If this is null, there is nothing to do.
  float* target = nullptr;

  FERMATA_ELEMENT float* part(int index) const {
    return parts + static_cast<std::size_t>(index) * cols;
  }
};

/// The stream that operations run on. A launched kernel can't be cancelled, so the host stays only
/// a little ahead of the device. That lead keeps the device busy, and is all that a stop has to
/// wait for. It is measured in time, because an operation takes from microseconds to milliseconds.
class Queue {
 public:
  using Time = std::chrono::nanoseconds;

  /// The host waits only while at least this much work would be left in the queue.
  static constexpr Time kLead = std::chrono::milliseconds(3);
  /// There is at least this much work between one event and the next.
  static constexpr Time kEventInterval = std::chrono::milliseconds(1);

  explicit Queue(Device& device);

  /// Waits while the queue is full. Call it before each operation, with an estimate of its time.
  void makeRoom(Time estimate);

  void checkLaunch(cudaError_t status);
  Stream& stream() { return stream_; }

  /// Scratch memory stays valid until the operation has ended and no column sum is waiting.
  Scratch& scratch() { return scratch_; }
  /// Returns the column sums whose second stage hasn't been launched yet.
  std::vector<PartialSums>& waitingSums() { return waitingSums_; }

 private:
  struct Mark {
    Event event;
    Time work{};  // The work between the previous mark and this one.
  };

  Device& device_;
  Stream stream_;
  std::vector<Mark> marks_;  // This is a ring buffer.
  std::size_t recorded_ = 0;
  std::size_t awaited_ = 0;
  Time marked_{};    // The work before those marks that the host hasn't waited for yet.
  Time unmarked_{};  // The work after the last mark.
  Scratch scratch_;
  std::vector<PartialSums> waitingSums_;
};

}  // namespace fermata::kernels::cuda
