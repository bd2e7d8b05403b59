#pragma once

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// logits = y × Wᵀ + b, and their loss.
class Output {
 public:
  /// The logits are by far the largest matrix, so only this many of their rows exist at a time.
  /// Tensor cores need tall products to reach their speed.
  static int mostRows(kernels::Type logits) {
    return logits == kernels::Type::Float32 ? 1024 : 8192;
  }
  /// Rows of logits start on whole vectors, and in bfloat16 the vocabulary is padded to this.
  static int strideOfLogits(int vocabulary) {
    return kernels::roundUpTo(vocabulary, Parameters::kPadding);
  }

  Output(LayerContext& context, const Parameter& targetEmbeddings);

  /// Forward and backward in one: adds the loss of all rows to `*loss`, and returns the gradient of
  /// `y`.
  Matrix lossAndGradient(const Pass& pass, const Matrix& y, const std::int32_t* labels,
                         double* loss) const;

  /// −log p of each row's label, without smoothing.
  float* tokenLosses(const Pass& pass, const Matrix& y, const std::int32_t* labels) const;
  /// The `count` likeliest words of each row. See `kernels::TopK`.
  kernels::RankedWord* rank(const Pass& pass, const Matrix& y, std::int32_t banned,
                            int count) const;

 private:
  /// Calls `use(first, logits)` for each stretch of rows. Training has them in the pass's
  /// precision. Otherwise they are float32, since bfloat16 is too coarse to rank and score words
  /// by.
  template <class Use>
  void forLogits(const Pass& pass, const Matrix& y, Use use) const;

  const Parameter& weight_;
  const Parameter& bias_;
  float smoothing_;
};

}  // namespace fermata::trainer
