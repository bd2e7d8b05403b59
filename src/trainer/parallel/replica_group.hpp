#pragma once

#include <deque>
#include <optional>
#include <span>

#include "trainer/parallel/device_all_reduce.hpp"
#include "trainer/parallel/rank_collectives.hpp"
#include "trainer/parallel/replica.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// The devices of all ranks, as one rank sees them. Each has a copy of the learner, computes its
/// share of a batch, and applies the same sum. It borrows the environment.
class ReplicaGroup {
 public:
  ReplicaGroup(const Environment& environment, const ModelConfig& architecture,
               const TrainSettings& settings);

  /// The one on the first device, which is loaded, saved and validated.
  Replica& replica() { return replicas_.front(); }
  /// Gives all others the state of the leader's. Throws `Stopped`.
  void broadcastState();

  /// The parts of a step, with this rank's `microBatches`, which may be none.
  void compute(std::span<const MicroBatch> microBatches, const Training& training);
  /// Gives the result of the whole batch.
  BatchResult exchange();
  void apply(const Step& step);

 private:
  double computeOnEach(std::span<const MicroBatch> microBatches, const Training& training);

  const Environment& env_;
  std::deque<Replica> replicas_;
  std::vector<DeviceArray> gradients_;
  std::optional<DeviceAllReduce> deviceAllReduce_;
  BatchResult result_;
};

}  // namespace fermata::trainer
