#include "trainer/parallel/device_all_reduce.hpp"

#include <algorithm>
#include <utility>

namespace fermata::trainer {

DeviceAllReduce::DeviceAllReduce(std::vector<const Parameters*> copies, kernels::PeerCopier& copier,
                                 std::size_t mostFloats)
    : copies_(std::move(copies)), copier_(copier) {
  const std::size_t unit = copies_.size() * Parameters::kPadding;
  pieceSize_ =
      (std::min(copies_[0]->gradientsSize(), mostFloats) + unit - 1) / unit * Parameters::kPadding;
  for (const Parameters* copy : copies_)
    addends_.emplace_back(copy->backend(), pieceSize_ * copies_.size());
}

void DeviceAllReduce::run() const {
  const std::size_t size = copies_[0]->gradientsSize();
  const std::size_t step = pieceSize_ * copies_.size();
  for (std::size_t begin = 0; begin < size; begin += step)
    sumStretch(begin, std::min(step, size - begin));
}

void DeviceAllReduce::sumStretch(std::size_t begin, std::size_t size) const {
  const std::size_t owners = (size + pieceSize_ - 1) / pieceSize_;
  const auto sizeOf = [&](std::size_t owner) {
    return std::min(pieceSize_, size - owner * pieceSize_);
  };
  const auto piece = [&](std::size_t owner, std::size_t device) {
    return copies_[device]->gradients() + begin + owner * pieceSize_;
  };
  const auto addend = [&](std::size_t owner, std::size_t device) {
    return device == owner ? piece(owner, owner) : addends_[owner].data() + device * pieceSize_;
  };

  std::vector<kernels::PeerCopy> there;
  std::vector<kernels::PeerCopy> back;
  for (std::size_t owner = 0; owner < owners; ++owner) {
    for (std::size_t other = 0; other < copies_.size(); ++other) {
      if (other == owner) continue;
      there.push_back({other, piece(owner, other), owner, addend(owner, other), sizeOf(owner)});
      back.push_back({owner, piece(owner, owner), other, piece(owner, other), sizeOf(owner)});
    }
  }

  copier_.copy(there);
  for (std::size_t owner = 0; owner < owners; ++owner) {
    kernels::Backend& backend = copies_[owner]->backend();
    const kernels::Matrix sum = Parameters::asMatrix(addend(owner, 0), sizeOf(owner));
    const kernels::Matrix own = Parameters::asMatrix(piece(owner, owner), sizeOf(owner));
    for (std::size_t device = 1; device < copies_.size(); ++device) {
      const kernels::Matrix next = Parameters::asMatrix(addend(owner, device), sizeOf(owner));
      backend.launch(kernels::DropAndAdd{.in = sum, .addend = next, .out = sum});
    }
    if (owner > 0) backend.launch(kernels::copyOf(sum, own));
  }
  copier_.copy(back);
}

}  // namespace fermata::trainer
