#include <cmath>

#include "kernels/cpu/column_sums.hpp"
#include "kernels/cpu/run.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void normaliseRow(const LayerNorm& op, int r) {
  const std::size_t size = op.in.cols;
  const float* x = op.in.row(r);
  const float* scale = op.scale;
  const float* bias = op.bias;
  float* y = op.out.row(r);

  const float mean = sum(x, size) / static_cast<float>(size);
  const float squares = sumOf(size, [=](std::size_t i) { return (x[i] - mean) * (x[i] - mean); });
  const float inverseSigma =
      1 / std::sqrt(squares / static_cast<float>(size) + LayerNorm::kEpsilon);
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) y[i] = (x[i] - mean) * inverseSigma * scale[i] + bias[i];
  op.moments.row(r)[0] = mean;
  op.moments.row(r)[1] = inverseSigma;
}

/// With z the normalised row and g = dy × scale: dx = (g − mean(g) − z × mean(g × z)) / σ. The two
/// means take out of g what normalising makes irrelevant: a shift, and a stretch along z.
FERMATA_VECTORISED void inputGradient(const LayerNormBackward& op, int r) {
  const std::size_t size = op.dOut.cols;
  const float* x = op.forward.in.row(r);
  const float* scale = op.forward.scale;
  const float* dy = op.dOut.row(r);
  float* dx = op.dIn.row(r);
  const float mean = op.forward.moments.row(r)[0];
  const float inverseSigma = op.forward.moments.row(r)[1];

  const auto z = [=](std::size_t i) { return (x[i] - mean) * inverseSigma; };
  if (op.scaleLast) {
    const float shift = sum(dy, size) / static_cast<float>(size);
    const float stretch =
        sumOf(size, [=](std::size_t i) { return dy[i] * z(i); }) / static_cast<float>(size);
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) {
      dx[i] = (dy[i] - shift - z(i) * stretch) * inverseSigma * scale[i];
    }
    return;
  }
  const float shift = dot(dy, scale, size) / static_cast<float>(size);
  const float stretch = sumOf(size, [=](std::size_t i) { return dy[i] * scale[i] * z(i); }) /
                        static_cast<float>(size);
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) {
    dx[i] = (dy[i] * scale[i] - shift - z(i) * stretch) * inverseSigma;
  }
}

/// `sums` holds the scale's gradient, and then the bias's.
FERMATA_VECTORISED void addParameterGradients(const LayerNormBackward& op, int r, float* sums) {
  const int size = op.dOut.cols;
  const float* x = op.forward.in.row(r);
  const float* dy = op.dOut.row(r);
  const float mean = op.forward.moments.row(r)[0];
  const float inverseSigma = op.forward.moments.row(r)[1];
#pragma omp simd
  for (int c = 0; c < size; ++c) {
    sums[c] += dy[c] * (x[c] - mean) * inverseSigma;
    sums[size + c] += dy[c];
  }
}

}  // namespace

void run(Team& team, const LayerNorm& op) {
  team.forRows(op.in.rows, op.in.cols, [&](int r) { normaliseRow(op, r); });
}

void run(Team& team, const LayerNormBackward& op) {
  const int cols = op.dOut.cols;
  const Matrix partials =
      sumGroupsOfRows(team, op.dOut.rows, 2 * cols, [&](int begin, int end, float* sums) {
        for (int r = begin; r < end; ++r) {
          inputGradient(op, r);
          addParameterGradients(op, r, sums);
        }
      });
  const Matrix biasPartials{partials.data + cols, partials.rows, partials.cols};
  team.forColumns(cols, [&](int begin, int end) {
    addColumns(partials, begin, end, op.dScale);
    addColumns(biasPartials, begin, end, op.dBias);
  });
}

}  // namespace fermata::kernels::cpu
