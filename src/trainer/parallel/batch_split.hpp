// Decides into how many parts a batch is split, and which replica computes which.

#pragma once

#include <optional>
#include <vector>

#include "fermata/log.hpp"

namespace fermata::trainer {

/// There is one replica on each device. They are numbered through all ranks, and each computes the
/// same number of consecutive parts.
struct BatchSplit {
  std::vector<int> devices{1};  ///< The number of devices of each rank.
  int parts = 1;                ///< It is a multiple of `replicas()`.

  int replicas() const { return firstReplicaOf(static_cast<int>(devices.size())); }
  int firstReplicaOf(int rank) const;
  int partsOfEach() const { return parts / replicas(); }
  /// Whether each rank can first add up its own devices, without leaving the order of the tree.
  bool ranksOwnSubtrees() const;
};

/// Whether so many replicas can add the gradients of `parts` parts in the order of the tree.
bool keepsOrder(int parts, int replicas);

/// `runParts` is the count that the run has saved, or 0. This sets it to `wanted` if that is given,
/// and a run that has neither takes the number of replicas. The split has that many parts if the
/// replicas can keep their order. Otherwise it has one for each replica, and a warning is logged.
BatchSplit chooseSplit(std::vector<int> devices, std::optional<int> wanted, int& runParts,
                       const LogSink& log);

}  // namespace fermata::trainer
