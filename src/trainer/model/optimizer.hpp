#pragma once

#include <array>

#include "fermata/scheduler.hpp"
#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

struct OptimizerConfig {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double clipNorm = 0;   ///< Of the gradient of the summed loss. 0 for no clipping.
  double smoothing = 0;  ///< The rate of the weights' moving average. 0 for none.
};

/// Adam with clipping and exponential smoothing. The arrays are in the saved layout.
struct Optimizer {
  /// Allocates the state, for the caller to reset or load.
  Optimizer(Parameters& optimised, const OptimizerConfig& settings);

  /// Starts from the present weights. Throws `Stopped`.
  void reset();
  void resetAverage();

  /// Never interrupted.
  void apply(const Step& step, double gradientNorm);

  bool smooths() const { return config.smoothing > 0; }
  /// The weights to translate with.
  const float* weightsToTranslateWith() const {
    return smooths() ? average.data() : parameters.values();
  }

  Parameters& parameters;
  OptimizerConfig config;
  kernels::Buffer<float> moment1;
  kernels::Buffer<float> moment2;
  kernels::Buffer<float> average;       ///< Empty without smoothing.
  std::array<double, 2> corrections{};  ///< 1 − βᵗ for each moment.
};

}  // namespace fermata::trainer
