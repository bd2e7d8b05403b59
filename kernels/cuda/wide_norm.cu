// This file computes layer norm and its gradients in float32, for rows too wide for a warp's
// registers. A warp handles one row, which stays in the cache after the first pass.
// `cpu/residual_norm.cpp` explains the gradient.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/patches.cuh"
#include "kernels/cuda/reduce.cuh"

namespace fermata::kernels::cuda {
namespace {

template <class Term>
FERMATA_DEVICE float meanByWarp(int size, Term term) {
  return sumByWarp(size, term) / static_cast<float>(size);
}

FERMATA_KERNEL(kThreads) normaliseWideRows(AddAndNorm op) {
  const int row = rowOfWarp();
  if (row >= op.sum.rows) return;
  const int size = op.sum.cols;
  const float* x = op.sum.row(row);
  const float mean = meanByWarp(size, [&](int i) { return x[i]; });
  const float variance = meanByWarp(size, [&](int i) { return (x[i] - mean) * (x[i] - mean); });
  const float inverseSigma = 1 / sqrtf(variance + AddAndNorm::kEpsilon);
  float* __restrict__ y = op.out.row(row);
  for (int i = lane(); i < size; i += kLanes) {
    y[i] = (x[i] - mean) * inverseSigma * op.scale[i] + op.shift[i];
  }
  if (lane() == 0) op.moments[row] = {mean, inverseSigma};
}

FERMATA_KERNEL(kThreads) wideRowGradients(AddAndNormBackward op) {
  const int row = rowOfWarp();
  if (row >= op.dOut.rows) return;
  const int size = op.dOut.cols;
  const AddAndNorm::Moments moments = op.forward.moments[row];
  const auto scaleIf = [&](bool now, int i) { return now ? op.forward.scale[i] : 1.0F; };
  const auto g = [&](int i) { return op.dOut.row(row)[i] * scaleIf(!op.scaleLast, i); };
  const auto z = [&](int i) {
    return (op.forward.sum.row(row)[i] - moments.mean) * moments.inverseSigma;
  };
  const float shift = meanByWarp(size, g);
  const float stretch = meanByWarp(size, [&](int i) { return g(i) * z(i); });
  for (int i = lane(); i < size; i += kLanes) {
    op.dSum.row(row)[i] =
        (g(i) - shift - z(i) * stretch) * moments.inverseSigma * scaleIf(op.scaleLast, i) +
        (op.dResidual.data != nullptr ? op.dResidual.row(row)[i] : 0.0F);
  }
}

FERMATA_KERNEL(kThreads, 2)
wideVectorGradients(AddAndNormBackward op, PartialSums scale, PartialSums shift) {
  const int col = SummingPatch::column();
  Vec8 dScale, dShift;
  SummingPatch::forRows(
      col < op.dOut.cols ? op.dOut.rows : 0,
      [&](int row) { return load(Place<float>(op.dOut, row, col)); },
      [&](int row, const Vec8& dy) {
        const Vec8 x = load(Place<float>(op.forward.sum, row, col));
        const AddAndNorm::Moments moments = op.forward.moments[row];
#pragma unroll
        for (int i = 0; i < 8; ++i)
          dScale[i] += dy[i] * (x[i] - moments.mean) * moments.inverseSigma;
        dShift += dy;
      });
  writePartial(scale, SummingPatch::part(), SummingPatch::firstColumn(), dScale);
  writePartial(shift, SummingPatch::part(), SummingPatch::firstColumn(), dShift);
}

}  // namespace

void runWide(Queue& queue, const AddAndNorm& op) {
  if (!op.firstHalf().isIdentity()) run(queue, op.firstHalf());
  launch(queue, normaliseWideRows, warpPerRow(op.in.rows), op);
}

void runWide(Queue& queue, const AddAndNormBackward& op) {
  const LaunchShape shape = SummingPatch::shapeFor(op.dOut);
  const PartialSums scale = newPartials(queue, shape.grid.y, op.dOut.cols, op.dScale);
  const PartialSums shift = newPartials(queue, shape.grid.y, op.dOut.cols, op.dShift);
  // This must run before `dOut` is overwritten.
  launch(queue, wideVectorGradients, shape, op, scale, shift);
  deferSums(queue, {scale, shift});
  launch(queue, wideRowGradients, warpPerRow(op.dOut.rows), op);
  const bool hasDIn = op.dIn.data != nullptr;
  if (hasDIn) run(queue, DropAndAdd{.in = op.dSum, .dropout = op.forward.dropout, .out = op.dIn});
  if (op.dBias != nullptr) run(queue, AddRows{hasDIn ? op.dIn : op.dSum, op.dBias});
}

}  // namespace fermata::kernels::cuda
