#pragma once

#include <vector>

#include "kernels/peer_copier.hpp"
#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

/// Sums the gradients of one model's copies on several devices, into each. Every device sums one
/// piece for all, in the order of the devices. It borrows all that it is given.
class DeviceAllReduce {
 public:
  /// In the order of `copier`. `mostFloats` bounds the memory that it takes on each device.
  DeviceAllReduce(std::vector<const Parameters*> copies, kernels::PeerCopier& copier,
                  std::size_t mostFloats = std::size_t{1} << 24);

  /// Throws `Stopped`.
  void run() const;

 private:
  void sumStretch(std::size_t begin, std::size_t size) const;

  std::vector<const Parameters*> copies_;
  kernels::PeerCopier& copier_;
  std::size_t pieceSize_;
  std::vector<kernels::Buffer<float>> addends_;  // On each device, a piece from every one.
};

}  // namespace fermata::trainer
