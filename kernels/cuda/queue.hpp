#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "kernels/cuda/handles.hpp"
#include "kernels/cuda/scratch_memory.hpp"
#include "kernels/portable.hpp"

namespace fermata::kernels::cuda {

/// The first stage of a column sum: `count` rows of `cols` floats, one from each block of a kernel.
struct PartSums {
  float* parts = nullptr;
  int count = 0;
  int cols = 0;
  float* target = nullptr;  ///< Their sum is added to it. If it is null, there is nothing to do.

  FERMATA_ELEMENT float* part(int index) const {
    return parts + static_cast<std::size_t>(index) * cols;
  }
};

/// The stream that operations run on. A launched kernel can't be cancelled, so the host is kept
/// only a little ahead of the device: enough that it never runs dry, and all that a stop waits for.
/// That lead is a time, since an operation takes from microseconds to milliseconds.
class Queue {
 public:
  using Time = std::chrono::nanoseconds;

  /// The host waits only while at least this much work would be left in the queue.
  static constexpr Time kLead = std::chrono::milliseconds(3);
  /// The work from one event to the next, at the least.
  static constexpr Time kStretch = std::chrono::milliseconds(1);

  explicit Queue(Device& device);

  /// Comes before each operation, with an estimate of its time, and waits while the queue is full.
  void makeRoom(Time estimate);

  void checkLaunch(cudaError_t status);
  Stream& stream() { return stream_; }

  /// An operation keeps what it takes until it ends, or until no column sum is waiting.
  Scratch& scratch() { return scratch_; }
  /// The column sums whose second stage has yet to be launched.
  std::vector<PartSums>& waitingSums() { return waitingSums_; }

 private:
  struct Mark {
    Event event;
    Time work{};  // Since the mark before it.
  };

  Device& device_;
  Stream stream_;
  std::vector<Mark> marks_;  // A ring.
  std::size_t recorded_ = 0;
  std::size_t awaited_ = 0;
  Time marked_{};    // The work before the marks that have yet to be awaited.
  Time unmarked_{};  // The work after the last mark.
  Scratch scratch_;
  std::vector<PartSums> waitingSums_;
};

}  // namespace fermata::kernels::cuda
