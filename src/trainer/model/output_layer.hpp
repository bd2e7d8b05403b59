// This file declares the last layer of the model, which gives a score to each target word.

#pragma once

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// Computes logits = y × Wᵀ + b, and from them the loss or the likeliest words.
class Output {
 public:
  /// The logits are by far the largest matrix, so only this many of their rows exist at a time.
  /// Tensor cores need tall products to reach their speed.
  static int mostRows(kernels::Type logits) {
    return logits == kernels::Type::Float32 ? 1024 : 8192;
  }
  /// Returns the stride that keeps rows of logits aligned for vector access. In bfloat16, the
  /// vocabulary is padded to this size.
  static int strideOfLogits(int vocabulary) {
    return kernels::roundUpTo(vocabulary, Parameters::kPadding);
  }

  Output(LayerContext& context, const Parameter& targetEmbeddings);

  /// Runs the forward and backward passes together. Adds the loss of all rows to `*loss`, and
  /// returns the gradient of `y`.
  Matrix lossAndGradient(const Pass& pass, const Matrix& y, const std::int32_t* labels,
                         double* loss) const;

  /// Returns −log p of each row's label, without label smoothing.
  float* tokenLosses(const Pass& pass, const Matrix& y, const std::int32_t* labels) const;
  /// Returns the `count` likeliest words of each row. See `kernels::TopK`.
  kernels::RankedWord* rank(const Pass& pass, const Matrix& y, std::int32_t banned,
                            int count) const;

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
