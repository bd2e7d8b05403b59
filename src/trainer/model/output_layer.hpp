// This file declares the last layer of the model, which gives a score to each target word.

#pragma once

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// Computes logits = y × Wᵀ + b, and from them the loss.
class Output {
 public:
  /// The logits are by far the largest matrix, so only this many of their rows exist at a time.
  /// Tensor cores need tall products to reach their speed.
  static int mostRows(kernels::Type logits) {
    return logits == kernels::Type::Float32 ? 1024 : 8192;
  }
  /// Returns how many of `rows` rows to take at a time, so that all rounds are about equal.
  static int rowsAtOnce(int rows, kernels::Type logits) {
    const int rounds = (rows + mostRows(logits) - 1) / mostRows(logits);
    return (rows + rounds - 1) / rounds;
  }
  /// Returns the stride that keeps rows of logits aligned for vector access. In bfloat16, the
  /// vocabulary is padded to this size.
  static int strideOfLogits(int vocabulary) {
    return kernels::roundUpTo(vocabulary, Parameters::kPadding);
  }

  Output(LayerContext& context, const Parameter& targetEmbeddings);

  /// Runs the forward and backward passes together. Adds the loss of all rows to `*loss`, and
  /// returns the gradient of `y`. `weights` has a factor for each row's loss, or is null.
  Matrix lossAndGradient(const Pass& pass, const Matrix& y, const std::int32_t* labels,
                         const float* weights, double* loss) const;

  /// Returns −log p of each row's label, without label smoothing.
  float* tokenLosses(const Pass& pass, const Matrix& y, const std::int32_t* labels) const;
  /// Writes the logits of `y` to `room`, whose stride is `strideOfLogits`. Returns the part of
  /// `room` that has them, which may include padding.
  Matrix project(kernels::Backend& backend, const Matrix& y, const Matrix& room) const;

 private:
  /// Calls `use(first, logits)` for each range of rows. In training, the logits have the pass's
  /// precision. Otherwise they are float32, because bfloat16 is too coarse to rank and score words.
  template <class Use>
  void forLogits(const Pass& pass, const Matrix& y, Use use) const;

  const Parameter& weight_;
  const Parameter& bias_;
  float smoothing_;
};

}  // namespace fermata::trainer
