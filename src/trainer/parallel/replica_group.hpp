// Trains the model's replicas on the devices of all ranks as one.

#pragma once

#include <deque>
#include <optional>
#include <span>

#include "trainer/parallel/batch_split.hpp"
#include "trainer/parallel/device_all_reduce.hpp"
#include "trainer/parallel/devices.hpp"
#include "trainer/parallel/overlapped_all_reduce.hpp"
#include "trainer/parallel/part_accumulator.hpp"
#include "trainer/parallel/rank_collectives.hpp"
#include "trainer/state/replica.hpp"

namespace fermata::trainer {

/// Each replica computes its parts of a batch, and all apply the same sum of gradients. The object
/// holds this rank's replicas, and borrows the devices, the ranks and their stop source.
class ReplicaGroup {
 public:
  ReplicaGroup(const Devices& devices, Communicator& ranks, StopSource& stop,
               const Replica::Config& config, const LogSink& log);

  /// The replica on the first device. It is the one that is loaded, saved and validated.
  Replica& replica() { return replicas_.front(); }
  /// All ranks call this once, before the first step. It copies the leader's `split`, and the state
  /// of the leader's first replica, to all others, and connects the ranks' GPUs. Throws `Stopped`.
  void start(BatchSplit split = {});
  const BatchSplit& split() const { return split_; }

  /// The three phases of a step. `microBatches` are this rank's share, which may be empty. With
  /// NCCL, `compute` also sums the gradients, so no transfer is in flight while the ranks vote.
  void compute(std::span<const MicroBatch> microBatches, const Training& training);
  /// Completes the sum across ranks, and returns the result of the whole batch.
  BatchResult exchange();
  /// It changes nothing if the result isn't finite.
  void apply(const Step& step);

 private:
  void broadcastSplit();
  void broadcastState();
  void stoppingOthersOnFailure(const std::function<void()>& work);
  void computeOnEach(std::span<const MicroBatch> microBatches, const Training& training);

  const Devices& devices_;
  Communicator& ranks_;
  StopSource& stop_;
  LogSink log_;
  BatchSplit split_;
  std::deque<Replica> replicas_;
  std::deque<PartAccumulator> accumulators_;
  std::vector<DeviceArray> gradients_;
  std::optional<DeviceAllReduce> deviceAllReduce_;
  std::optional<OverlappedAllReduce> overlapped_;  // It must end before the replicas.
  std::vector<double> losses_;                     // The loss of each device's parts.
  BatchResult result_;
};

}  // namespace fermata::trainer
