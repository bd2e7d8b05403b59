// This file runs training steps on one GPU, so that a benchmark can watch each operation.

#pragma once

#include <functional>

#include "kernels/cuda/gpu.hpp"
#include "support/toy_task.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::test {

struct StepObserver {
  /// Once the model is ready for its first batch.
  std::function<void(kernels::cuda::Gpu&)> onStart;
  std::function<void(const kernels::Operation&)> beforeLaunch;
  /// The update is queued by then.
  std::function<void()> afterStep = [] {};
};

struct StepTotals {
  double steps = 0;
  double words = 0;
  /// In GiB of device memory: all that the run holds at the end, and what its batches added to
  /// that.
  double memory = 0;
  double activationMemory = 0;
};

/// Trains a new model on one GPU with the trainer's own `options`, for --after updates or else one
/// epoch. It saves nothing but the prepared corpus, and doesn't look at the results. It opens
/// `devices`, which the caller owns so that they outlive what the observer makes on them.
StepTotals watchSteps(const Arguments& options, trainer::Devices& devices,
                      const StepObserver& observer);

}  // namespace fermata::test
