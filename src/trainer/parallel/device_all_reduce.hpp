// Sums the gradients of a model's replicas on their own devices.

#pragma once

#include <vector>

#include "kernels/peer_copier.hpp"
#include "trainer/model/parameters.hpp"
#include "trainer/parallel/all_reduce.hpp"

namespace fermata::trainer {

/// It borrows all that it is given.
class DeviceAllReduce final : OrderedAllReduce {
 public:
  /// `copies` are in the order of the `copier`'s devices. `mostFloats` bounds the memory that it
  /// takes on each device.
  DeviceAllReduce(const std::vector<const Parameters*>& copies, kernels::PeerCopier& copier,
                  std::size_t mostFloats = std::size_t{1} << 24);

  /// Throws `Stopped`.
  void run() { reduce(0, copies_[0]->gradientsSize()); }

 private:
  void scatter() override { exchange(/*toOwners=*/true); }
  void addUp() override;
  void gather() override { exchange(/*toOwners=*/false); }
  void exchange(bool toOwners) const;
  float* piece(std::size_t owner, std::size_t device) const;
  float* addend(std::size_t owner, std::size_t device) const;

  std::vector<const Parameters*> copies_;
  kernels::PeerCopier& copier_;
  std::vector<kernels::Buffer<float>> addends_;  // On each device, a piece from every device.
};

}  // namespace fermata::trainer
