#include "trainer/model/arena.hpp"

#include <algorithm>

namespace fermata::trainer {

void Arena::reset(std::size_t expected) {
  extras_.clear();
  used_ = 0;
  peak_ = std::max(peak_, expected);
  if (peak_ <= block_.size()) return;
  block_ = {};  // Free the old block first, so that the two never exist together.
  block_ = {backend_, peak_ + peak_ / kHeadroom};
}

void Arena::release() {
  extras_.clear();
  block_ = {};
  used_ = peak_ = 0;
}

void* Arena::take(std::size_t bytes) {
  constexpr int kArenaAlignment = 256;
  if (bytes == 0) return nullptr;
  const std::size_t start = used_;
  used_ += kernels::roundUpTo(bytes, kArenaAlignment);
  peak_ = std::max(peak_, used_);
  if (used_ <= block_.size()) return block_.data() + start;
  return extras_.emplace_back(backend_, bytes).data();
}

}  // namespace fermata::trainer
