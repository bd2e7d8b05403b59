// A warp takes a row, which stays in the cache from its first pass on. The CPU's file of this name
// explains the gradient.
#include "kernels/cuda/reduce.cuh"
#include "kernels/cuda/run.hpp"
#include "kernels/cuda/sums.cuh"

namespace fermata::kernels::cuda {
namespace {

template <class Term>
FERMATA_DEVICE float meanByWarp(int size, Term term) {
  return sumByWarp(size, term) / static_cast<float>(size);
}

FERMATA_DEVICE float normalised(const LayerNorm& op, int row, int col) {
  return (op.in.row(row)[col] - op.moments.row(row)[0]) * op.moments.row(row)[1];
}

FERMATA_KERNEL normalise(LayerNorm op) {
  const int row = rowOfWarp();
  if (row >= op.in.rows) return;
  const int size = op.in.cols;
  const float* x = op.in.row(row);
  const float mean = meanByWarp(size, [&](int i) { return x[i]; });
  const float variance = meanByWarp(size, [&](int i) { return (x[i] - mean) * (x[i] - mean); });
  const float inverseSigma = 1 / sqrtf(variance + LayerNorm::kEpsilon);
  float* __restrict__ y = op.out.row(row);
  for (int i = lane(); i < size; i += kLanes) {
    y[i] = (x[i] - mean) * inverseSigma * op.scale[i] + op.bias[i];
  }
  if (lane() < 2) op.moments.row(row)[lane()] = lane() == 0 ? mean : inverseSigma;
}

FERMATA_DEVICE void inputGradient(const LayerNormBackward& op, int row) {
  const int size = op.dOut.cols;
  const auto scaleIf = [&](bool now, int i) { return now ? op.forward.scale[i] : 1.0F; };
  const auto g = [&](int i) { return op.dOut.row(row)[i] * scaleIf(!op.scaleLast, i); };
  const auto z = [&](int i) { return normalised(op.forward, row, i); };
  const float shift = meanByWarp(size, g);
  const float stretch = meanByWarp(size, [&](int i) { return g(i) * z(i); });
  const float inverseSigma = op.forward.moments.row(row)[1];
  float* __restrict__ dx = op.dIn.row(row);
  for (int i = lane(); i < size; i += kLanes) {
    dx[i] = (g(i) - shift - z(i) * stretch) * inverseSigma * scaleIf(op.scaleLast, i);
  }
}

FERMATA_KERNEL inputGradients(LayerNormBackward op) {
  if (rowOfWarp() < op.dOut.rows) inputGradient(op, rowOfWarp());
}

FERMATA_KERNEL parameterGradients(LayerNormBackward op, ColumnParts parts) {
  __shared__ float room[2][kWarps][kLanes];
  sumPart(room, parts, op.dOut.rows, [&](int row, int col, float* sums) {
    const float dy = op.dOut.row(row)[col];
    sums[0] += dy * normalised(op.forward, row, col);
    sums[1] += dy;
  });
}

}  // namespace

void run(Queue& queue, const LayerNorm& op) {
  launch(queue, normalise, gridForRows(op.in.rows), op);
}

void run(Queue& queue, const LayerNormBackward& op) {
  launch(queue, inputGradients, gridForRows(op.dOut.rows), op);
  const ColumnParts parts = planColumns(queue, op.dOut, 2);
  launch(queue, parameterGradients, parts.grid(), op, parts);
  addParts(queue, parts, op.dScale, op.dBias);
}

}  // namespace fermata::kernels::cuda
