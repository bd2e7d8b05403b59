// This file runs training steps on one GPU, so that a benchmark can watch each operation.

#pragma once

#include <functional>

#include "kernels/cuda/gpu.hpp"
#include "support/toy_task.hpp"
#include "trainer/parallel/devices.hpp"

namespace fermata::test {

struct StepObserver {
  /// This is called once the model is ready for its first batch.
  std::function<void(kernels::cuda::Gpu&)> onStart;
  std::function<void(const kernels::Operation&)> beforeLaunch;
  /// This is called after each update has been queued.
  std::function<void()> afterStep = [] {};
};

struct StepTotals {
  double steps = 0;
  double words = 0;
  /// These two are in GiB of device memory. The first is all that the run holds at the end, and the
  /// second is the part that its batches added.
  double memory = 0;
  double activationMemory = 0;
};

/// Trains a new model on one GPU with the trainer's own `options`, for --after updates or else one
/// epoch. It saves nothing but the prepared corpus, and doesn't look at the results. It opens
/// `devices`, which the caller owns so that they outlive what the observer makes on them.
StepTotals watchSteps(const Arguments& options, trainer::Devices& devices,
                      const StepObserver& observer);

}  // namespace fermata::test
