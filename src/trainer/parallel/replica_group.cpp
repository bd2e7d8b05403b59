#include "trainer/parallel/replica_group.hpp"

#include <future>
#include <utility>

#include "trainer/parallel/link_ranks.hpp"
#include "trainer/parallel/tags.hpp"

namespace fermata::trainer {
namespace {

std::vector<float*> arraysOf(Replica& replica) {
  Optimizer& optimizer = replica.optimizer;
  std::vector arrays{optimizer.parameters.valuesToChange(), optimizer.moment1.data(),
                     optimizer.moment2.data(), optimizer.average.data(),
                     optimizer.quantizer ? optimizer.quantizer->residuals() : nullptr};
  std::erase(arrays, nullptr);
  return arrays;
}

}  // namespace

ReplicaGroup::ReplicaGroup(const Devices& devices, Communicator& ranks, StopSource& stop,
                           const Replica::Config& config, const LogSink& log)
    : devices_(devices), ranks_(ranks), stop_(stop), log_(log), losses_(devices.backends.size()) {
  const kernels::Type precision = devices_.choosePrecision(config.architecture, log);
  for (const auto& backend : devices_.backends) {
    Replica& made = replicas_.emplace_back(*backend, config, precision);
    gradients_.push_back({backend.get(), made.model.parameters().gradients()});
  }
}

void ReplicaGroup::start(BatchSplit split) {
  split_ = std::move(split);
  broadcastSplit();
  const int first = split_.firstReplicaOf(ranks_.rankInfo().rank);
  int number = first;
  std::vector<const Parameters*> copies;
  for (Replica& copy : replicas_) {
    accumulators_.emplace_back(copy.model, number++ * split_.partsOfEach(), split_.partsOfEach());
    copies.push_back(&copy.model.parameters());
  }
  broadcastState();
  stoppingOthersOnFailure([&] {
    if (auto link = linkRanks(ranks_, devices_, split_, log_))
      overlapped_.emplace(copies, replica().model.buckets(), std::move(link), first,
                          split_.replicas());
  });
  if (!overlapped_ && copies.size() > 1 && split_.ranksOwnSubtrees())
    deviceAllReduce_.emplace(copies, *devices_.copier);
}

/// A rank that waits for NCCL reads no verdict, and only a stop ends its wait. Another rank's
/// failure becomes a stop when it reaches the leader, but the leader's own doesn't.
void ReplicaGroup::stoppingOthersOnFailure(const std::function<void()>& work) {
  try {
    work();
  } catch (...) {
    if (ranks_.leads()) stop_.requestStop();
    throw;
  }
}

void ReplicaGroup::broadcastSplit() {
  if (ranks_.leads()) {
    return ranks_.sendToOthers(kSplitTag,
                               MessageWriter().list(split_.devices).value(split_.parts).buffer());
  }
  MessageReader message(ranks_.receive(Communicator::kLeader, kSplitTag));
  split_ = {message.list<std::vector<int>>(), message.value<int>()};
}

void ReplicaGroup::broadcastState() {
  const std::vector<float*> arrays = arraysOf(replica());
  const std::size_t size = replica().model.parameters().size();
  auto& corrections = replica().optimizer.corrections;
  if (ranks_.leads()) {
    ranks_.sendToOthers(kCorrectionsTag, MessageWriter().value(corrections).buffer());
  } else {
    corrections = MessageReader(ranks_.receive(Communicator::kLeader, kCorrectionsTag))
                      .value<std::array<double, 2>>();
  }
  for (float* array : arrays) broadcast(ranks_, *devices_.backends[0], array, size);
  for (std::size_t device = 1; device < replicas_.size(); ++device) {
    replicas_[device].optimizer.corrections = corrections;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      ranks_.stop().throwIfStopped();
      devices_.copier->copy({{{0, arrays[i], device, arraysOf(replicas_[device])[i], size}}});
    }
  }
}

/// Each device has a thread, because launching the work takes about as long as a GPU needs to do
/// it.
void ReplicaGroup::computeOnEach(std::span<const MicroBatch> microBatches,
                                 const Training& training) {
  const auto computeOn = [&](std::size_t device) {
    accumulators_[device].queue(microBatches, training, [&](std::size_t /*bucket*/) {
      if (overlapped_) overlapped_->announceBucket(device);
    });
    losses_[device] = accumulators_[device].await().loss;
  };
  std::vector<std::future<void>> shares;
  shares.reserve(replicas_.size());
  for (std::size_t device = 0; device < replicas_.size(); ++device)
    shares.push_back(
        std::async(device == 0 ? std::launch::deferred : std::launch::async, computeOn, device));

  bool stopped = false;
  for (std::future<void>& share : shares) {
    try {
      share.get();
    } catch (const Stopped&) {
      stopped = true;  // If another device has failed, that is the error to throw.
    }
  }
  if (stopped) throw Stopped();
}

void ReplicaGroup::compute(std::span<const MicroBatch> microBatches, const Training& training) {
  if (split_.replicas() == 1) {  // The host then waits for the device only once.
    accumulators_[0].queue(microBatches, training);
    accumulators_[0].queueNorm();
    result_ = accumulators_[0].await();
    return;
  }
  const auto computeAll = [&] { computeOnEach(microBatches, training); };
  if (overlapped_) return stoppingOthersOnFailure([&] { overlapped_->run(computeAll); });
  computeAll();
  if (deviceAllReduce_) deviceAllReduce_->run();
}

// The norm comes from the whole sum, on a device, so that it is the same for any number of ranks.
BatchResult ReplicaGroup::exchange() {
  if (split_.replicas() == 1) return result_;
  if (!ranks_.isAlone() && !overlapped_) {
    allReduce(ranks_, gradients_, replica().model.parameters().gradientsSize(),
              deviceAllReduce_ ? std::vector(split_.devices.size(), 1) : split_.devices);
  }
  accumulators_[0].queueNorm();
  return result_ = {allReduce(ranks_, losses_), accumulators_[0].await().gradientNorm};
}

void ReplicaGroup::apply(const Step& step) {
  if (!result_.isFinite()) return;
  for (Replica& copy : replicas_) copy.optimizer.apply(step, result_.gradientNorm);
}

}  // namespace fermata::trainer
