#pragma once

#include <deque>
#include <optional>
#include <span>

#include "trainer/model/device_sum.hpp"
#include "trainer/ranks/arrays.hpp"
#include "trainer/train/environment.hpp"
#include "trainer/train/learner.hpp"

namespace fermata::trainer {

/// The devices of all ranks, as one rank sees them. Each has a copy of the learner, computes its
/// share of a batch, and applies the same sum. It borrows the environment.
class Crew {
 public:
  Crew(const Environment& environment, const ModelConfig& architecture,
       const TrainSettings& settings);

  /// The one on the first device, which is loaded, saved and validated.
  Learner& learner() { return learners_.front(); }
  /// Gives all others the state of the leader's. Throws `Stopped`.
  void spreadState();

  /// The parts of a step, with this rank's `slices`, which may be none.
  void compute(std::span<const Slice> slices, const Training& training);
  /// Gives the result of the whole batch.
  BatchResult exchange();
  void apply(const Step& step);

 private:
  double computeOnEach(std::span<const Slice> slices, const Training& training);

  const Environment& env_;
  std::deque<Learner> learners_;
  std::vector<DeviceArray> gradients_;
  std::optional<DeviceSum> deviceSum_;
  BatchResult result_;
};

}  // namespace fermata::trainer
