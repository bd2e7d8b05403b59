// This file computes dropout(activation(x + bias)) for the feed-forward layer, and its gradients.

#include "kernels/cpu/column_sums.hpp"
#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/dropout_mask.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/element.hpp"

namespace fermata::kernels::cpu {
namespace {

template <class Function>
FERMATA_ELEMENT void forEach(std::size_t size, Function function) {
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) function(i);
}

FERMATA_VECTORISED void activateRow(const Activate& op, int row) {
  const float* in = op.in.row(row);
  const float* bias = op.bias;
  float* out = op.out.row(row);
  switch (op.activation) {
    case Activation::Relu:
      return forEach(op.in.cols, [=](std::size_t i) { out[i] = relu(in[i] + bias[i]); });
    case Activation::Swish:
      return forEach(op.in.cols, [=](std::size_t i) { out[i] = swish(in[i] + bias[i]); });
  }
}

/// Multiplies a row of the gradient by the activation's derivative, and adds the result to `sums`.
FERMATA_VECTORISED void multiplyBySlope(const ActivateBackward& op, int row, float* sums) {
  const float* in = op.forward.in.row(row);
  const float* bias = op.forward.bias;
  float* d = op.gradient.row(row);
  const int cols = op.gradient.cols;
  switch (op.forward.activation) {
    case Activation::Relu:
      return forEach(cols, [=](std::size_t i) { sums[i] += d[i] *= reluSlope(in[i] + bias[i]); });
    case Activation::Swish:
      return forEach(cols, [=](std::size_t i) { sums[i] += d[i] *= swishSlope(in[i] + bias[i]); });
  }
}

}  // namespace

void run(ThreadPool& pool, const Activate& op) {
  pool.forRowRanges(op.in.rows, op.in.cols, [&](int begin, int end) {
    for (int r = begin; r < end; ++r) activateRow(op, r);
    dropRows(op.dropout, op.out, op.out, begin, end);
  });
}

void run(ThreadPool& pool, const ActivateBackward& op) {
  const Matrix& gradient = op.gradient;
  const Matrix partials =
      sumGroupsOfRows(pool, gradient.rows, gradient.cols, [&](int begin, int end, float* sums) {
        dropRows(op.forward.dropout, gradient, gradient, begin, end);
        for (int r = begin; r < end; ++r) multiplyBySlope(op, r, sums);
      });
  pool.forColumns(gradient.cols,
                  [&](int begin, int end) { addColumns(partials, begin, end, op.dBias); });
}

}  // namespace fermata::kernels::cpu
