#include "trainer/parallel/device_all_reduce.hpp"

#include <utility>

#include "trainer/parallel/sum_tree.hpp"

namespace fermata::trainer {
namespace {

std::size_t pieceSizeFor(std::size_t floats, std::size_t devices) {
  return kernels::roundUpTo(floats, devices * Parameters::kPadding) / devices;
}

}  // namespace

DeviceAllReduce::DeviceAllReduce(const std::vector<const Parameters*>& copies,
                                 kernels::PeerCopier& copier, std::size_t mostFloats)
    : OrderedAllReduce(
          copies.size(),
          pieceSizeFor(std::min(copies[0]->gradientsSize(), mostFloats), copies.size()),
          Parameters::kPadding),
      copies_(copies),
      copier_(copier) {
  for (const Parameters* copy : copies) addends_.emplace_back(copy->backend(), chunkSize());
}

/// Returns the address of an owner's piece within the gradients on `device`.
float* DeviceAllReduce::piece(std::size_t owner, std::size_t device) const {
  return copies_[device]->gradients() + beginOf(owner);
}

/// Returns where the owner's device keeps the copy of that piece that came from `device`.
float* DeviceAllReduce::addend(std::size_t owner, std::size_t device) const {
  if (device == owner) return piece(owner, owner);
  return addends_[owner].data() + device * (chunkSize() / copies_.size());
}

void DeviceAllReduce::exchange(bool toOwners) const {
  std::vector<kernels::PeerCopy> copies;
  for (std::size_t owner = 0; owner < copies_.size(); ++owner) {
    for (std::size_t other = 0; other < copies_.size(); ++other) {
      const std::size_t size = sizeOf(owner);
      if (other == owner || size == 0) continue;
      copies.push_back(
          toOwners
              ? kernels::PeerCopy{other, piece(owner, other), owner, addend(owner, other), size}
              : kernels::PeerCopy{owner, piece(owner, owner), other, piece(owner, other), size});
    }
  }
  copier_.copy(copies);
}

// The two sides of a sum can be swapped without changing a bit. That lets every sum with the
// owner's own copy stay in its gradients, where the result belongs.
void DeviceAllReduce::addUp() {
  for (std::size_t owner = 0; owner < copies_.size(); ++owner) {
    const std::size_t size = sizeOf(owner);
    if (size == 0) continue;
    const auto add = [&](float* sum, float* other) {
      if (other == piece(owner, owner)) std::swap(sum, other);
      copies_[owner]->backend().launch(
          kernels::sumInto(Parameters::asMatrix(sum, size), Parameters::asMatrix(other, size)));
      return sum;
    };
    sumAsTree(
        static_cast<int>(members()), [&](int device) { return addend(owner, device); }, add);
  }
}

}  // namespace fermata::trainer
