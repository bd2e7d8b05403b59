// Sums the gradients of a model's replicas on their own devices.

#pragma once

#include <functional>
#include <vector>

#include "kernels/peer_copier.hpp"
#include "kernels/rank_link.hpp"
#include "trainer/model/parameters.hpp"
#include "trainer/parallel/all_reduce.hpp"

namespace fermata::trainer {

/// It borrows all that it is given.
class DeviceAllReduce final : OrderedAllReduce {
 public:
  /// This bounds the memory that it takes on each device.
  static constexpr std::size_t kMostChunkFloats = std::size_t{1} << 24;

  /// Sums within the process. `copies` are in the order of the `copier`'s devices.
  DeviceAllReduce(const std::vector<const Parameters*>& copies, kernels::PeerCopier& copier,
                  std::size_t mostFloats = kMostChunkFloats);
  /// Sums over all `devices` of the `link`, on its queues. `copies` are those from `first` on.
  DeviceAllReduce(const std::vector<const Parameters*>& copies, kernels::RankLink& link,
                  std::size_t first, std::size_t devices);

  /// Both throw `Stopped`.
  void run(GradientRange range) { reduce(range.begin, range.end); }
  void run() { run({0, copies_[0]->gradientsSize()}); }

 private:
  DeviceAllReduce(const std::vector<const Parameters*>& copies, std::size_t first,
                  std::size_t devices, std::size_t mostFloats);

  void scatter() override { exchange(/*toOwners=*/true); }
  void addUp() override;
  void gather() override { exchange(/*toOwners=*/false); }
  void exchange(bool toOwners) const;
  bool isLocal(std::size_t device) const;
  float* piece(std::size_t owner, std::size_t device) const;
  float* addend(std::size_t owner, std::size_t device) const;

  std::vector<const Parameters*> copies_;
  std::size_t first_;
  std::function<void(std::span<const kernels::PeerCopy>)> copy_;
  std::function<void(std::size_t device, const kernels::DropAndAdd&)> add_;
  std::vector<kernels::Buffer<float>> addends_;  // For each copy, a piece from every device.
};

}  // namespace fermata::trainer
