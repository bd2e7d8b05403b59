#include "trainer/parallel/replica_group.hpp"

#include <cmath>
#include <future>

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

ReplicaGroup::ReplicaGroup(const Devices& devices, Communicator& ranks,
                           const Replica::Config& config, const LogSink& log)
    : devices_(devices), ranks_(ranks) {
  const kernels::Type precision = devices_.choosePrecision(config.architecture, log);
  std::vector<const Parameters*> copies;
  for (const auto& backend : devices_.backends) {
    copies.push_back(&replicas_.emplace_back(*backend, config, precision).model.parameters());
    gradients_.push_back({backend.get(), copies.back()->gradients()});
  }
  if (copies.size() > 1) deviceAllReduce_.emplace(copies, *devices_.copier);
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
double ReplicaGroup::computeOnEach(std::span<const MicroBatch> microBatches,
                                   const Training& training) {
  const auto computeOn = [&](std::size_t device) {
    return replicas_[device].model.computeLocalGradients(
        shardOf(microBatches, device, replicas_.size()), training);
  };
  std::vector<std::future<double>> losses;
  losses.reserve(replicas_.size());
  for (std::size_t device = 0; device < replicas_.size(); ++device)
    losses.push_back(
        std::async(device == 0 ? std::launch::deferred : std::launch::async, computeOn, device));

  double loss = 0;
  bool stopped = false;
  for (std::future<double>& share : losses) {
    try {
      loss += share.get();
    } catch (const Stopped&) {
      stopped = true;  // If another device has failed, that is the error to throw.
    }
  }
  if (stopped) throw Stopped();
  return loss;
}

void ReplicaGroup::compute(std::span<const MicroBatch> microBatches, const Training& training) {
  if (ranks_.isAlone() && !deviceAllReduce_) {
    result_ = replica().model.computeGradients(microBatches, training);
    return;
  }
  result_ = {computeOnEach(microBatches, training)};
  if (deviceAllReduce_) deviceAllReduce_->run();
  if (ranks_.isAlone()) result_.gradientNorm = replica().model.gradientNorm();
}

BatchResult ReplicaGroup::exchange() {
  if (ranks_.isAlone()) return result_;
  const ReducedScalars sums =
      allReduce(ranks_, gradients_, replica().model.parameters().gradientsSize(), result_.loss);
  return result_ = {sums.numbers, std::sqrt(sums.squares)};
}

void ReplicaGroup::apply(const Step& step) {
  if (!result_.isFinite()) return;
  for (Replica& copy : replicas_) copy.optimizer.apply(step, result_.gradientNorm);
}

}  // namespace fermata::trainer
