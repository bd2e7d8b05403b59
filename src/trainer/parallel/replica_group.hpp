// Trains the model's replicas on the devices of all ranks as one.

#pragma once

#include <deque>
#include <optional>
#include <span>

#include "trainer/parallel/device_all_reduce.hpp"
#include "trainer/parallel/devices.hpp"
#include "trainer/parallel/rank_collectives.hpp"
#include "trainer/state/replica.hpp"

namespace fermata::trainer {

/// Each replica computes its share of a batch, and all apply the same sum of gradients. The object
/// holds this rank's replicas, and borrows the devices and the ranks.
class ReplicaGroup {
 public:
  ReplicaGroup(const Devices& devices, Communicator& ranks, const Replica::Config& config,
               const LogSink& log);

  /// The replica on the first device. It is the one that is loaded, saved and validated.
  Replica& replica() { return replicas_.front(); }
  /// Copies the state of the leader's first replica to all others. Throws `Stopped`.
  void broadcastState();

  /// The three parts of a step. `microBatches` are this rank's share, which may be empty.
  void compute(std::span<const MicroBatch> microBatches, const Training& training);
  /// Sums the gradients across ranks, and returns the result of the whole batch.
  BatchResult exchange();
  /// It changes nothing if the result isn't finite.
  void apply(const Step& step);

 private:
  double computeOnEach(std::span<const MicroBatch> microBatches, const Training& training);

  const Devices& devices_;
  Communicator& ranks_;
  std::deque<Replica> replicas_;
  std::vector<DeviceArray> gradients_;
  std::optional<DeviceAllReduce> deviceAllReduce_;
  BatchResult result_;
};

}  // namespace fermata::trainer
