#include "kernels/cuda/queue.hpp"

#include <utility>

#include "kernels/cuda/device.hpp"

namespace fermata::kernels::cuda {

Queue::Queue(Device& device) : device_(device), stream_(device), scratch_(device) {
  while (std::ssize(marks_) < kLead / kEventInterval + 1) marks_.push_back({Event(device)});
}

void Queue::makeRoom(Time estimate) {
  if (waitingSums_.empty()) scratch_.reset();
  if (unmarked_ >= kEventInterval) {
    Mark& newest = marks_[recorded_++ % marks_.size()];
    newest.event.record(stream_.get());
    marked_ += newest.work = std::exchange(unmarked_, {});
  }
  for (; awaited_ < recorded_; ++awaited_) {
    Mark& oldest = marks_[awaited_ % marks_.size()];
    if (marked_ - oldest.work < kLead) break;
    oldest.event.wait();
    marked_ -= oldest.work;
  }
  unmarked_ += estimate;
}

void Queue::checkLaunch(cudaError_t status) { device_.check(status, "launching a kernel"); }

}  // namespace fermata::kernels::cuda
