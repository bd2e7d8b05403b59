#include "trainer/parallel/replica_group.hpp"

#include <cmath>
#include <future>

#include "trainer/parallel/precision.hpp"
#include "trainer/ranks/rank_group.hpp"

namespace fermata::trainer {
namespace {

std::vector<float*> arraysOf(Replica& replica) {
  Optimizer& optimizer = replica.optimizer;
  std::vector arrays{optimizer.parameters.valuesToChange(), optimizer.moment1.data(),
                     optimizer.moment2.data()};
  if (optimizer.smooths()) arrays.push_back(optimizer.average.data());
  return arrays;
}

}  // namespace

ReplicaGroup::ReplicaGroup(const Environment& environment, const ModelConfig& architecture,
                           const TrainSettings& settings)
    : env_(environment) {
  const kernels::Type precision = choosePrecision(env_.devices, architecture, env_.reporter.log);
  std::vector<const Parameters*> copies;
  for (const auto& backend : env_.devices.backends) {
    copies.push_back(
        &replicas_.emplace_back(*backend, architecture, precision, settings).model.parameters());
    gradients_.push_back({backend.get(), copies.back()->gradients()});
  }
  if (copies.size() > 1) deviceAllReduce_.emplace(copies, *env_.devices.copier);
}

void ReplicaGroup::broadcastState() {
  const std::vector<float*> arrays = arraysOf(replica());
  const std::size_t size = replica().model.parameters().size();
  auto& corrections = replica().optimizer.corrections;
  if (env_.ranks != nullptr) {
    Communicator& communicator = env_.ranks->communicator();
    if (communicator.leads()) {
      communicator.sendToOthers(Tag::Corrections, MessageWriter().value(corrections).buffer());
    } else {
      corrections = MessageReader(communicator.take(Communicator::kLeader, Tag::Corrections))
                        .value<std::array<double, 2>>();
    }
    for (float* array : arrays) broadcast(communicator, env_.backend(), array, size);
  }
  for (std::size_t device = 1; device < replicas_.size(); ++device) {
    replicas_[device].optimizer.corrections = corrections;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      env_.stop.token().throwIfStopped();
      env_.devices.copier->copy({{{0, arrays[i], device, arraysOf(replicas_[device])[i], size}}});
    }
  }
}

/// Each device has a thread, since launching takes about as long as a GPU does for the work.
double ReplicaGroup::computeOnEach(std::span<const MicroBatch> microBatches,
                                   const Training& training) {
  const auto computeOn = [&](std::size_t device) {
    return replicas_[device].model.computeShare(shareOf(microBatches, device, replicas_.size()),
                                                training);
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
      stopped = true;  // Another's failure counts for more.
    }
  }
  if (stopped) throw Stopped();
  return loss;
}

void ReplicaGroup::compute(std::span<const MicroBatch> microBatches, const Training& training) {
  if (env_.ranks == nullptr && !deviceAllReduce_) {
    result_ = replica().model.computeGradients(microBatches, training);
    return;
  }
  result_ = {computeOnEach(microBatches, training)};
  if (deviceAllReduce_) deviceAllReduce_->run();
  if (env_.ranks == nullptr) result_.gradientNorm = replica().model.gradientNorm();
}

BatchResult ReplicaGroup::exchange() {
  if (env_.ranks == nullptr) return result_;
  const ReducedScalars sums = allReduce(env_.ranks->communicator(), gradients_,
                                        replica().model.parameters().gradientsSize(), result_.loss);
  return result_ = {sums.numbers, std::sqrt(sums.squares)};
}

void ReplicaGroup::apply(const Step& step) {
  for (Replica& copy : replicas_) copy.optimizer.apply(step, result_.gradientNorm);
}

}  // namespace fermata::trainer
