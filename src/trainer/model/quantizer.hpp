// This file keeps a model's weights on a few levels during training, so that they later lose
// nothing when they are stored in a few bits.

#pragma once

#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

struct QuantizerConfig {
  int bits = 0;         ///< 0 turns quantisation off.
  bool biases = false;  ///< Whether vectors are quantised too, and not only matrices.
};

/// Rounds the weights after each update. It keeps what the rounding has taken, and adds that back
/// before the next rounding, so that small updates add up. It borrows the parameters.
class Quantizer {
 public:
  /// The caller must then reset it or load `residuals`.
  Quantizer(Parameters& parameters, const QuantizerConfig& config);

  /// Rounds the current weights, and forgets the error. Throws `Stopped`.
  void reset();
  /// A stop never interrupts this.
  void apply();

  /// The errors of the last rounding, in the saved layout.
  float* residuals() const { return residuals_.data(); }

 private:
  Parameters& parameters_;
  float levels_;
  kernels::Buffer<float> residuals_;
  kernels::Buffer<kernels::QuantizedPiece> pieces_;
  kernels::Buffer<float> largest_;
};

}  // namespace fermata::trainer
