#include "trainer/train/crew.hpp"

#include <cmath>
#include <future>

#include "trainer/ranks/ranks.hpp"
#include "trainer/train/precision.hpp"

namespace fermata::trainer {
namespace {

std::vector<float*> arraysOf(Learner& learner) {
  Optimizer& optimizer = learner.optimizer;
  std::vector arrays{optimizer.parameters.valuesToChange(), optimizer.moment1.data(),
                     optimizer.moment2.data()};
  if (optimizer.smooths()) arrays.push_back(optimizer.average.data());
  return arrays;
}

}  // namespace

Crew::Crew(const Environment& environment, const ModelConfig& architecture,
           const TrainSettings& settings)
    : env_(environment) {
  const kernels::Type precision = choosePrecision(env_.devices, architecture, env_.reporter.log);
  std::vector<const Parameters*> copies;
  for (const auto& backend : env_.devices.backends) {
    copies.push_back(
        &learners_.emplace_back(*backend, architecture, precision, settings).model.parameters());
    gradients_.push_back({backend.get(), copies.back()->gradients()});
  }
  if (copies.size() > 1) deviceSum_.emplace(copies, *env_.devices.links);
}

void Crew::spreadState() {
  const std::vector<float*> arrays = arraysOf(learner());
  const std::size_t size = learner().model.parameters().size();
  auto& corrections = learner().optimizer.corrections;
  if (env_.ranks != nullptr) {
    Mail& mail = env_.ranks->mail();
    if (mail.leads()) {
      mail.postToOthers(Topic::Corrections, Packer().value(corrections).parcel());
    } else {
      corrections =
          Unpacker(mail.take(Mail::kLeader, Topic::Corrections)).value<std::array<double, 2>>();
    }
    for (float* array : arrays) spreadOverRanks(mail, env_.backend(), array, size);
  }
  for (std::size_t device = 1; device < learners_.size(); ++device) {
    learners_[device].optimizer.corrections = corrections;
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      env_.stop.token().throwIfStopped();
      env_.devices.links->ship({{{0, arrays[i], device, arraysOf(learners_[device])[i], size}}});
    }
  }
}

/// Each device has a thread, since launching takes about as long as a GPU does for the work.
double Crew::computeOnEach(std::span<const Slice> slices, const Training& training) {
  const auto computeOn = [&](std::size_t device) {
    return learners_[device].model.computeShare(shareOf(slices, device, learners_.size()),
                                                training);
  };
  std::vector<std::future<double>> losses;
  losses.reserve(learners_.size());
  for (std::size_t device = 0; device < learners_.size(); ++device)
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

void Crew::compute(std::span<const Slice> slices, const Training& training) {
  if (env_.ranks == nullptr && !deviceSum_) {
    result_ = learner().model.computeGradients(slices, training);
    return;
  }
  result_ = {computeOnEach(slices, training)};
  if (deviceSum_) deviceSum_->run();
  if (env_.ranks == nullptr) result_.gradientNorm = learner().model.gradientNorm();
}

BatchResult Crew::exchange() {
  if (env_.ranks == nullptr) return result_;
  const SumsOverRanks sums = sumOverRanks(
      env_.ranks->mail(), gradients_, learner().model.parameters().gradientsSize(), result_.loss);
  return result_ = {sums.numbers, std::sqrt(sums.squares)};
}

void Crew::apply(const Step& step) {
  for (Learner& copy : learners_) copy.optimizer.apply(step, result_.gradientNorm);
}

}  // namespace fermata::trainer
