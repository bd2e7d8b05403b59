// This file declares the optimizer, whose state is saved in each checkpoint.

#pragma once

#include <array>
#include <optional>

#include "fermata/scheduler.hpp"
#include "trainer/model/parameters.hpp"
#include "trainer/model/quantizer.hpp"

namespace fermata::trainer {

struct OptimizerConfig {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// The limit on the norm of the summed loss's gradient, or 0 for no clipping.
  double clipNorm = 0;
  double smoothing = 0;  ///< The rate of the weights' moving average, or 0 for no average.
  bool adam = true;      ///< Otherwise the optimizer is plain gradient descent.
  QuantizerConfig quantizer;
};

/// Adam or gradient descent, with clipping, exponential smoothing and quantisation. The arrays are
/// in the saved layout.
struct Optimizer {
  /// Allocates the state. The caller must then reset it or load it.
  Optimizer(Parameters& optimised, const OptimizerConfig& settings);

  /// Starts afresh from the current weights. Throws `Stopped`.
  void reset();
  void resetMoments();
  void resetAverage();

  /// Updates the weights from their gradients. A stop never interrupts this.
  void apply(const Step& step, double gradientNorm);

  bool smooths() const { return config.smoothing > 0; }
  /// Returns the averaged weights if smoothing is on, and the current weights otherwise.
  const float* weightsToTranslateWith() const {
    return smooths() ? average.data() : parameters.values();
  }

  Parameters& parameters;
  OptimizerConfig config;
  kernels::Buffer<float> moment1;  ///< The moments are empty unless the optimizer is Adam.
  kernels::Buffer<float> moment2;
  kernels::Buffer<float> average;       ///< This is empty if smoothing is off.
  std::array<double, 2> corrections{};  ///< The bias correction 1 − βᵗ of each moment.
  std::optional<Quantizer> quantizer;
};

}  // namespace fermata::trainer
