// This file computes the label-smoothed cross-entropy loss and its gradient, one row at a time.

#include <algorithm>
#include <cmath>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/softmax.hpp"

namespace fermata::kernels::cpu {
namespace {

/// The target distribution gives 1 − ε to the label and spreads ε over all words. The loss is then
/// log Σ eˣ − target · x, and its gradient is softmax(x) − target.
FERMATA_VECTORISED float lossAndGradient(float* x, std::size_t size, int label, float smoothing) {
  const float spread = smoothing / static_cast<float>(size);
  const float targetLogit = (1 - smoothing) * x[label] + spread * sum(x, size);
  const SoftmaxSums sums = exponentiate(x, size);
  const float share = 1 / sums.total;
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) x[i] = x[i] * share - spread;
  x[label] -= 1 - smoothing;
  return (sums.largest - targetLogit) + std::log(sums.total);
}

}  // namespace

void run(ThreadPool& pool, const CrossEntropy& op) {
  pool.forRows(op.logits.rows, op.logits.cols, [&](int r) {
    float* x = op.logits.row(r);
    op.losses[r] = lossAndGradient(x, op.vocabulary, op.labels[r], op.smoothing);
    std::fill(x + op.vocabulary, x + op.logits.cols, 0.0F);
    if (op.weights == nullptr) return;
    const float weight = op.weights[r];
    op.losses[r] *= weight;
    for (int i = 0; i < op.vocabulary; ++i) x[i] *= weight;
  });
  if (op.dBias != nullptr) run(pool, AddRows{op.logits, op.dBias});
}

}  // namespace fermata::kernels::cpu
