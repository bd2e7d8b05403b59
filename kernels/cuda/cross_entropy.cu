// This file computes the cross-entropy loss, its gradient, and the output bias's gradient. A block
// handles one row at a time. `cpu/cross_entropy.cpp` explains the loss.
#include <algorithm>
#include <cfloat>

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/eight.cuh"
#include "kernels/cuda/reduce.cuh"

namespace fermata::kernels::cuda {
namespace {

constexpr int kRowThreads = 512;
constexpr int kRowWarps = kRowThreads / kLanes;
constexpr int kRoundColumns = 8 * kRowThreads;
/// A row of 32,768 columns fits in a block's registers, or half as many in float32.
template <class T>
constexpr int kHeldRounds = 16 / sizeof(T);
constexpr int kHoldingBlocks = 132;  ///< One block for each multiprocessor of an H100.

FERMATA_DEVICE int columnInRound(int round) { return round * kRoundColumns + 8 * thread(); }

struct RowSums {
  float largest = -FLT_MAX;
  float exponentials = 0;  ///< Σ e^(x − largest)
  float logits = 0;

  FERMATA_DEVICE void raiseTo(float top) {
    exponentials *= exp2f((largest - top) * kLog2E);
    largest = top;
  }

  /// Adds the first `words` of the eight logits, and ignores the rest.
  FERMATA_DEVICE void add(Vec8 x, int words) {
    if (words >= 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) logits += x[i];
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        logits += i < words ? x[i] : 0.0F;
        if (i >= words) x[i] = -INFINITY;
      }
    }
    float top = largest;
#pragma unroll
    for (int i = 0; i < 8; ++i) top = fmaxf(top, x[i]);
    raiseTo(top);
#pragma unroll
    for (int i = 0; i < 8; ++i) exponentials += exp2f((x[i] - top) * kLog2E);
  }

  FERMATA_DEVICE void joinLanes() {
    raiseTo(warpReduce(largest, Max{}));
    exponentials = warpReduce(exponentials);
    logits = warpReduce(logits);
  }
};

/// softmax(x) = e^(x − shift) × share. In bfloat16 the share is folded into the shift. That saves a
/// multiplication for each logit, but its rounding error is too large for float32.
struct Softmax {
  float shift;
  float share;
};

/// Combines the threads' sums, and writes the row's loss.
template <class T>
FERMATA_DEVICE Softmax finishRow(const CrossEntropy& op, int row, int label, RowSums sums) {
  FERMATA_SHARED(byWarp, float[3][kRowWarps]);
  const bool reports = thread() == 0;
  const float targetLogit = reports ? widen(*op.logits.at<T>(row, label)) : 0.0F;
  sums.joinLanes();
  if (lane() == 0) {
    byWarp[0][warp()] = sums.largest;
    byWarp[1][warp()] = sums.exponentials;
    byWarp[2][warp()] = sums.logits;
  }
  __syncthreads();
  sums = lane() < kRowWarps ? RowSums{byWarp[0][lane()], byWarp[1][lane()], byWarp[2][lane()]}
                            : RowSums{};
  __syncthreads();
  sums.joinLanes();
  const float logSum = sums.largest + logf(sums.exponentials);
  const float mean = sums.logits / static_cast<float>(op.vocabulary);
  if (reports) op.losses[row] = logSum - (1 - op.smoothing) * targetLogit - op.smoothing * mean;
  if (std::is_same_v<T, float>) return {sums.largest, 1 / sums.exponentials};
  return {logSum, 1};
}

FERMATA_DEVICE Vec8 gradientOf(const CrossEntropy& op, Vec8 x, int col, int label,
                               Softmax softmax) {
  const float spread = op.smoothing / static_cast<float>(op.vocabulary);
#pragma unroll
  for (int i = 0; i < 8; ++i)
    x[i] = exp2f((x[i] - softmax.shift) * kLog2E) * softmax.share - spread;
  if (label / 8 * 8 == col || col + 8 > op.vocabulary) {  // This is rare.
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (col + i == label) x[i] -= 1 - op.smoothing;
      if (col + i >= op.vocabulary) x[i] = 0;
    }
  }
  return x;
}

/// This kernel handles a vocabulary of any size, and weights. Its second read of a row comes from
/// the cache.
template <class T, bool Weighted>
FERMATA_KERNEL(kRowThreads, 2)
readRowTwice(CrossEntropy op) {
  const int row = static_cast<int>(blockIdx.x);
  const int label = op.labels[row];
  RowSums sums;
#pragma unroll 4
  for (int col = columnInRound(0); col < op.vocabulary; col += kRoundColumns) {
    sums.add(unpack(load(Place<T>(op.logits, row, col))), op.vocabulary - col);
  }
  const Softmax softmax = finishRow<T>(op, row, label, sums);
  const float weight = Weighted ? op.weights[row] : 1.0F;
  if (Weighted && thread() == 0) op.losses[row] *= weight;
#pragma unroll 4
  for (int col = columnInRound(0); col < op.logits.cols; col += kRoundColumns) {
    Vec8 x = gradientOf(op, unpack(load(Place<T>(op.logits, row, col))), col, label, softmax);
    for (int i = 0; i < 8; ++i) x[i] *= weight;
    store(Place<T>(op.logits, row, col), pack<T>(x));
  }
}

/// This kernel keeps the row and the bias's gradient in registers, which saves a pass over all
/// logits. It starts loading each piece of the next row as soon as that piece's registers are free.
template <class T>
FERMATA_KERNEL(kRowThreads, 1)
holdRow(CrossEntropy op, PartialSums bias) {
  const int step = static_cast<int>(gridDim.x);
  Packed<T> held[kHeldRounds<T>];
  Vec8 dBias[kHeldRounds<T>];
#pragma unroll
  for (int r = 0; r < kHeldRounds<T>; ++r) {
    if (columnInRound(r) < op.logits.cols)
      held[r] = load(Place<T>(op.logits, blockIdx.x, columnInRound(r)));
  }
  for (int row = static_cast<int>(blockIdx.x); row < op.logits.rows; row += step) {
    const int label = op.labels[row];
    RowSums sums;
#pragma unroll
    for (int r = 0; r < kHeldRounds<T>; ++r) {
      if (columnInRound(r) < op.vocabulary)
        sums.add(unpack(held[r]), op.vocabulary - columnInRound(r));
    }
    const Softmax softmax = finishRow<T>(op, row, label, sums);
#pragma unroll
    for (int r = 0; r < kHeldRounds<T>; ++r) {
      if (columnInRound(r) >= op.logits.cols) break;
      const Vec8 gradient = gradientOf(op, unpack(held[r]), columnInRound(r), label, softmax);
      if (row + step < op.logits.rows)
        held[r] = load(Place<T>(op.logits, row + step, columnInRound(r)));
      store(Place<T>(op.logits, row, columnInRound(r)), pack<T>(gradient));
      dBias[r] += gradient;
    }
  }
#pragma unroll
  for (int r = 0; r < kHeldRounds<T>; ++r) {
    const int left = op.logits.cols - columnInRound(r);
    if (left > 0) storeUpTo<T>(bias.part(blockIdx.x) + columnInRound(r), left, dBias[r]);
  }
}

}  // namespace

void run(Queue& queue, const CrossEntropy& op) {
  withTypeOf(op.logits, [&]<class T>(T) {
    if (op.dBias != nullptr && op.weights == nullptr &&
        op.logits.cols <= kHeldRounds<T> * kRoundColumns) {
      const unsigned blocks = std::min(op.logits.rows, kHoldingBlocks);
      const PartialSums bias = newPartials(queue, blocks, op.logits.cols, op.dBias);
      launch(queue, holdRow<T>, {blocks, kRowThreads}, op, bias);
      deferSums(queue, {bias});
    } else {
      const auto kernel = op.weights != nullptr ? readRowTwice<T, true> : readRowTwice<T, false>;
      launch(queue, kernel, {dim3(op.logits.rows), kRowThreads}, op);
      if (op.dBias != nullptr) run(queue, AddRows{op.logits, op.dBias});
    }
  });
}

}  // namespace fermata::kernels::cuda
