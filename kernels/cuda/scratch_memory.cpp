#include "kernels/cuda/scratch_memory.hpp"

#include <algorithm>
#include <utility>

#include "kernels/matrix.hpp"

namespace fermata::kernels::cuda {

void* Scratch::take(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  bytes = roundUpTo(bytes, 256);
  for (; current_ < blocks_.size() && used_ + bytes > blocks_[current_].bytes; ++current_)
    used_ = 0;
  if (current_ == blocks_.size()) {
    const std::size_t size = std::max(bytes, capacity_ / 4);
    blocks_.push_back({deviceMemory(device_, size), size});
    capacity_ += size;
  }
  return static_cast<std::byte*>(blocks_[current_].memory.get()) +
         std::exchange(used_, used_ + bytes);
}

}  // namespace fermata::kernels::cuda
