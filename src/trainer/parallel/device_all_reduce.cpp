#include "trainer/parallel/device_all_reduce.hpp"

#include <utility>

#include "trainer/parallel/sum_tree.hpp"

namespace fermata::trainer {
namespace {

std::size_t pieceSizeFor(std::size_t floats, std::size_t devices) {
  return kernels::roundUpTo(floats, devices * Parameters::kPadding) / devices;
}

}  // namespace

DeviceAllReduce::DeviceAllReduce(const std::vector<const Parameters*>& copies, std::size_t first,
                                 std::size_t devices, std::size_t mostFloats)
    : OrderedAllReduce(devices,
                       pieceSizeFor(std::min(copies[0]->gradientsSize(), mostFloats), devices),
                       Parameters::kPadding),
      copies_(copies),
      first_(first) {
  for (const Parameters* copy : copies) addends_.emplace_back(copy->backend(), chunkSize());
}

DeviceAllReduce::DeviceAllReduce(const std::vector<const Parameters*>& copies,
                                 kernels::PeerCopier& copier, std::size_t mostFloats)
    : DeviceAllReduce(copies, 0, copies.size(), mostFloats) {
  copy_ = [&copier](auto list) { copier.copy(list); };
  add_ = [copies](std::size_t device, const auto& sum) { copies[device]->backend().launch(sum); };
}

DeviceAllReduce::DeviceAllReduce(const std::vector<const Parameters*>& copies,
                                 kernels::RankLink& link, std::size_t first, std::size_t devices)
    : DeviceAllReduce(copies, first, devices, kMostChunkFloats) {
  copy_ = [&link](auto list) { link.copy(list); };
  add_ = [&link](std::size_t device, const auto& sum) { link.add(device, sum); };
}

bool DeviceAllReduce::isLocal(std::size_t device) const {
  return device >= first_ && device < first_ + copies_.size();
}

/// Returns the address of an owner's piece within the gradients on `device`, if that is local.
float* DeviceAllReduce::piece(std::size_t owner, std::size_t device) const {
  return isLocal(device) ? copies_[device - first_]->gradients() + beginOf(owner) : nullptr;
}

/// Returns where a local owner keeps the copy of its piece that came from `device`.
float* DeviceAllReduce::addend(std::size_t owner, std::size_t device) const {
  if (device == owner || !isLocal(owner)) return piece(owner, owner);
  return addends_[owner - first_].data() + device * (chunkSize() / members());
}

void DeviceAllReduce::exchange(bool toOwners) const {
  std::vector<kernels::PeerCopy> copies;
  const auto list = [&](std::size_t owner, std::size_t other) {
    const std::size_t size = sizeOf(owner);
    if (other == owner || size == 0) return;
    copies.push_back(
        toOwners ? kernels::PeerCopy{other, piece(owner, other), owner, addend(owner, other), size}
                 : kernels::PeerCopy{owner, piece(owner, owner), other, piece(owner, other), size});
  };
  for (std::size_t own = first_; isLocal(own); ++own) {
    for (std::size_t other = 0; other < members(); ++other) {
      list(own, other);
      if (!isLocal(other)) list(other, own);
    }
  }
  copy_(copies);
}

// The two sides of a sum can be swapped without changing a bit. That lets every sum with the
// owner's own copy stay in its gradients, where the result belongs.
void DeviceAllReduce::addUp() {
  for (std::size_t owner = first_; isLocal(owner); ++owner) {
    const std::size_t size = sizeOf(owner);
    if (size == 0) continue;
    const auto add = [&](float* sum, float* other) {
      if (other == piece(owner, owner)) std::swap(sum, other);
      add_(owner,
           kernels::sumInto(Parameters::asMatrix(sum, size), Parameters::asMatrix(other, size)));
      return sum;
    };
    sumAsTree(
        static_cast<int>(members()), [&](int device) { return addend(owner, device); }, add);
  }
}

}  // namespace fermata::trainer
