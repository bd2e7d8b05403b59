#pragma once

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// logits = y × Wᵀ + b, and their loss.
class Output {
 public:
  Output(Blueprint& blueprint, const Parameter& targetEmbeddings);

  /// Forward and backward in one: adds the loss of all rows to `*loss`, and returns the gradient of
  /// `y`. The logits are by far the largest matrix, so only some of their rows exist at a time.
  Matrix lossAndGradient(const Pass& pass, const Matrix& y, const std::int32_t* labels,
                         double* loss) const;

 private:
  const Parameter& weight_;
  const Parameter& bias_;
  float smoothing_;
};

}  // namespace fermata::trainer
