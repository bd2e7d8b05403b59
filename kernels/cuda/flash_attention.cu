// This file computes flash attention in bfloat16, on tensor cores. The softmax is computed online:
// 16 keys at a time, relative to the largest score so far. Its weights are never written to memory.
// Scores are multiplied by log₂ e, so that the exponentials are powers of two.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/flash_tiles.cuh"

namespace fermata::kernels::cuda {
namespace flash {
namespace {

/// The state of the online softmax for the lane's two rows.
struct RunningSoftmax {
  float largest[2] = {-INFINITY, -INFINITY};
  float total[2] = {};  ///< The sum over this lane's columns only.

  /// Turns `scores` into weights, and rescales `sums` to match.
  template <int kWidth>
  FERMATA_DEVICE void advance(Square& scores, Strip<Square, kWidth>& sums) {
    float shrink[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      const float* x = scores.values + 2 * h;
      const float top =
          fmaxf(largest[h], warpReduce<4>(fmaxf(fmaxf(x[0], x[1]), fmaxf(x[4], x[5])), Max{}));
      shrink[h] = exp2f(largest[h] - top);
      largest[h] = top;
      total[h] *= shrink[h];
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      scores[i] = exp2f(scores[i] - largest[Square::half(i)]);
      total[Square::half(i)] += scores[i];
#pragma unroll
      for (Square& part : sums.parts) part[i] *= shrink[Square::half(i)];
    }
  }
};

template <int kWidth, bool kDropout>
FERMATA_KERNEL(kBoundThreads, kWidth > 64 ? 1 : 3)
// NOLINTNEXTLINE(readability-function-cognitive-complexity): its loops unroll, over registers.
attend(Attend op, float scale) {
  using Tile = Tile<kWidth>;
  const Head head(op, kWidth);
  if (head.tileStart >= head.queries) return;
  const Tile q = Tile::number(0), k = Tile::number(1), v = Tile::number(2);
  const Mask mask{reinterpret_cast<std::uint16_t*>(Tile::number(3).data)};
  const int firstQuery = head.tileStart + firstRowOfWarp();

  RunningSoftmax softmax;
  Strip<Square, kWidth> sums;
  for (int start = 0; start < head.keysSeen(head.tileStart, tileRows()); start += tileRows()) {
    if (start == 0) q.fetch(head.queryRows(op.q, head.tileStart));
    k.fetch(head.keyRows(op.k, start));
    v.fetch(head.keyRows(op.v, start));
    if (kDropout) mask.draw(op, head, head.tileStart, start);
    awaitCopies();
    __syncthreads();

    const Strip<Fragment, kWidth> queries = q.stripOfWarp();
    const int end = least(tileRows(), head.keysSeen(firstQuery, 16) - start);
    for (int key = 0; key < end; key += 16) {
      Square x = k.dots(queries, key);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const bool seen = head.sees(firstQuery + Square::row(i), start + key + Square::col(i));
        x[i] = seen ? x[i] * (scale * kLog2E) : -INFINITY;
      }
      softmax.advance(x, sums);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (kDropout && !mask.keeps(firstRowOfWarp() + Square::row(i), key + Square::col(i)))
          x[i] = 0;
      }
      v.addWeighted(sums, x, key);
    }
    __syncthreads();
  }

  float factors[2];
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const float total = warpReduce<4>(softmax.total[h]);
    factors[h] = head.keys == 0 ? 0.0F : (kDropout ? op.dropout.gain() : 1.0F) / total;
    const int query = firstQuery + Square::row(2 * h);
    if (query < head.queries && lane() % 4 == 0) {
      op.logSums[head.slotOf(query)] = softmax.largest[h] + log2f(total);
    }
  }
  q.put(sums, factors[0], factors[1]);  // Shared memory allows stores of 16 bytes.
  __syncthreads();
  q.copyTo(head.queryRows(op.out, head.tileStart));
}

void launchForward(Queue& queue, const Attend& op) {
  withKindOf(op, [&](auto width, auto dropout) {
    LaunchShape shape = shapeFor(op);
    const int rows = shape.threads / 2;
    shape.sharedBytes = 3 * Tile<width()>::bytes(rows) + Mask::bytes(rows);
    launch(queue, attend<width(), dropout()>, shape, op, scaleOf(op));
  });
}

}  // namespace
}  // namespace flash

void runFlash(Queue& queue, const Attend& op) {
  flash::forGrids(op, [&](const Attend& some) { flash::launchForward(queue, some); });
}

const void* flashKernel() { return reinterpret_cast<const void*>(flash::attend<64, false>); }

}  // namespace fermata::kernels::cuda
