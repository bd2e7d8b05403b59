// This file computes a sublayer's last bias, dropout, the residual and layer norm in one pass, and
// their gradients in another. A warp handles one row and keeps it in registers, with `kVectors`
// times eight elements in each lane. `cpu/residual_norm.cpp` explains the gradient.
#include <algorithm>

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/dropout.cuh"
#include "kernels/cuda/reduce.cuh"

namespace fermata::kernels::cuda {
namespace {

FERMATA_DEVICE int columnOf(int vector) { return vector * kWarpColumns + 8 * lane(); }

/// One lane's part of a row. It is 0 outside the matrix, and also if the matrix is null.
template <class T, int kVectors>
struct Row {
  Packed<T> vectors[kVectors];

  FERMATA_DEVICE Row(const Matrix& matrix, int row) {
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      const bool inside = row < matrix.rows && columnOf(v) < matrix.cols;
      vectors[v] = inside ? load(Place<T>(matrix, row, columnOf(v))) : Packed<T>{};
    }
  }
  FERMATA_DEVICE Vec8 operator[](int v) const { return unpack(vectors[v]); }
};

template <class T, int kVectors>
FERMATA_KERNEL(kThreads, kRagged<T> ? 2 : 0)
addAndNorm(AddAndNorm op) {
  const int row = rowOfWarp();
  if (row >= op.in.rows) return;
  const int cols = op.in.cols;
  const Row<T, kVectors> in(op.in, row), residual(op.residual, row);

  Vec8 x[kVectors];
  float mean = 0;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    if (columnOf(v) >= cols) break;
    x[v] = in[v];
    if (op.bias != nullptr) x[v] += loadVector<T>(op.bias, columnOf(v), cols);
    x[v] = dropped<T>(op.dropout, row, columnOf(v), cols, x[v]);
    const Packed<T> sum = pack<T>(x[v] += residual[v]);
    store(Place<T>(op.sum, row, columnOf(v)), sum);
    x[v] = unpack(sum);  // Normalise the rounded sum, which is what the backward pass will see.
#pragma unroll
    for (int i = 0; i < 8; ++i) mean += x[v][i];
  }
  mean = warpReduce(mean) / static_cast<float>(cols);

  float squares = 0;
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    if (columnOf(v) >= cols) break;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (!kRagged<T> || columnOf(v) + i < cols) squares += (x[v][i] - mean) * (x[v][i] - mean);
    }
  }
  const float inverseSigma =
      1 / sqrtf(warpReduce(squares) / static_cast<float>(cols) + AddAndNorm::kEpsilon);
  if (lane() == 0) op.moments[row] = {mean, inverseSigma};

#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    if (columnOf(v) >= cols) break;
    const Vec8 scale = loadVector<T>(op.scale, columnOf(v), cols);
    const Vec8 shift = loadVector<T>(op.shift, columnOf(v), cols);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[v][i] = (x[v][i] - mean) * inverseSigma * scale[i] + shift[i];
    store(Place<T>(op.out, row, columnOf(v)), pack<T>(x[v]));
  }
}

struct VectorSums {
  PartialSums scale, shift, bias;
};

/// A warp handles many rows, and keeps its column sums in registers. Few such warps fit on a
/// multiprocessor, so each hides latency by loading its next row before it works on this one.
template <class T, int kVectors>
FERMATA_KERNEL(kThreads, kVectors * sizeof(T) > 4 ? 1 : 2)
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its loops unroll, over registers.
addAndNormBackward(AddAndNormBackward op, VectorSums sums) {
  // Wider rows would need too many registers.
  constexpr bool kLoadsAhead = kVectors * sizeof(T) <= 8;
  const AddAndNorm& forward = op.forward;
  const int cols = op.dOut.cols;
  const int step = static_cast<int>(gridDim.x) * kWarps;
  Vec8 dScale[kVectors], dShift[kVectors], dBias[kVectors];

  int row = rowOfWarp();
  Row<T, kVectors> nextDOut(op.dOut, row), nextSum(forward.sum, row);
  const auto loadNext = [&] {
    nextDOut = {op.dOut, row + step};
    nextSum = {forward.sum, row + step};
  };
  for (; row < op.dOut.rows; row += step) {
    const Row<T, kVectors> dOut = nextDOut, sum = nextSum, dResidual(op.dResidual, row);
    const AddAndNorm::Moments moments = forward.moments[row];
    if constexpr (kLoadsAhead) loadNext();
    const auto normalised = [&](int v, int i) {
      return (sum[v][i] - moments.mean) * moments.inverseSigma;
    };

    float mean = 0, stretch = 0;
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (columnOf(v) >= cols) break;
      const Vec8 scale = loadVector<T>(forward.scale, columnOf(v), cols);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float g = op.scaleLast ? dOut[v][i] : dOut[v][i] * scale[i];
        mean += g;
        stretch += g * normalised(v, i);
        dScale[v][i] += dOut[v][i] * normalised(v, i);
        dShift[v][i] += dOut[v][i];
      }
    }
    mean = warpReduce(mean) / static_cast<float>(cols);
    stretch = warpReduce(stretch) / static_cast<float>(cols);

#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (columnOf(v) >= cols) break;
      const Vec8 scale = loadVector<T>(forward.scale, columnOf(v), cols);
      Vec8 d = dResidual[v];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float along = mean + normalised(v, i) * stretch;
        d[i] += (dOut[v][i] * scale[i] - (op.scaleLast ? along * scale[i] : along)) *
                moments.inverseSigma;
      }
      store(Place<T>(op.dSum, row, columnOf(v)), pack<T>(d));
      d = dropped<T>(forward.dropout, row, columnOf(v), cols, d);
      if (op.dIn.data != nullptr) store(Place<T>(op.dIn, row, columnOf(v)), pack<T>(d));
      dBias[v] += d;
    }
    if constexpr (!kLoadsAhead) loadNext();
  }

  const int part = static_cast<int>(blockIdx.x);
#pragma unroll
  for (int v = 0; v < kVectors; ++v) {
    writePartial(sums.scale, part, v * kWarpColumns, dScale[v]);
    writePartial(sums.shift, part, v * kWarpColumns, dShift[v]);
    writePartial(sums.bias, part, v * kWarpColumns, dBias[v]);
  }
}

template <class Kernel>
Kernel forWidth(int cols, Kernel one, Kernel two, Kernel four) {
  static_assert(kMaxNormColumns == 4 * kWarpColumns);
  return cols <= kWarpColumns ? one : cols <= 2 * kWarpColumns ? two : four;
}

}  // namespace

void run(Queue& queue, const AddAndNorm& op) {
  if (op.in.cols > kMaxNormColumns) return runWide(queue, op);
  withTypeOf(op.in, [&]<class T>(T) {
    launch(queue, forWidth(op.in.cols, addAndNorm<T, 1>, addAndNorm<T, 2>, addAndNorm<T, 4>),
           warpPerRow(op.in.rows), op);
  });
}

void run(Queue& queue, const AddAndNormBackward& op) {
  constexpr unsigned kMaxBlocks = 264;  // Two blocks for each multiprocessor of an H100.
  const int cols = op.dOut.cols;
  if (cols > kMaxNormColumns) return runWide(queue, op);
  const unsigned blocks = std::min(divideUp(op.dOut.rows, kWarps), kMaxBlocks);
  const VectorSums sums{newPartials(queue, blocks, cols, op.dScale),
                        newPartials(queue, blocks, cols, op.dShift),
                        newPartials(queue, blocks, cols, op.dBias)};
  withTypeOf(op.dOut, [&]<class T>(T) {
    launch(queue,
           forWidth(cols, addAndNormBackward<T, 1>, addAndNormBackward<T, 2>,
                    addAndNormBackward<T, 4>),
           {blocks}, op, sums);
  });
  deferSums(queue, {sums.scale, sums.shift, sums.bias});
}

}  // namespace fermata::kernels::cuda
