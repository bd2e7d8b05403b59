// This file looks up token embeddings, adds position encodings, and computes the table's gradient.

#include <algorithm>
#include <bit>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/dropout_mask.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void addScaled(float scale, const float* from, float* to, int size) {
#pragma omp simd
  for (int i = 0; i < size; ++i) to[i] += scale * from[i];
}

}  // namespace

void run(ThreadPool& pool, const Embed& op) {
  const std::size_t cols = op.out.cols;
  pool.forRowRanges(op.out.rows, op.out.cols, [&](int begin, int end) {
    for (int r = begin; r < end; ++r) {
      std::copy_n(op.signals + op.positions[r] * cols, cols, op.out.row(r));
      if (op.tokens[r] == kNoToken) continue;
      addScaled(op.scale, op.table + op.tokens[r] * cols, op.out.row(r), op.out.cols);
    }
    dropRows(op.dropout, op.out, op.out, begin, end);
  });
}

void run(ThreadPool& pool, const EmbedBackward& op) {
  const Embed& forward = op.forward;
  const std::size_t cols = op.dOut.cols;
  // A token may occur in many rows. Each piece of work owns some tokens and visits the rows in
  // order. This needs no atomics, and fixes the order of each sum for any number of pieces.
  const int pieces = static_cast<int>(std::bit_ceil(static_cast<unsigned>(pool.threads())));
  const Matrix dropped{pool.scratch(pieces * cols), pieces, op.dOut.cols};
  pool.forPieces(pieces, 1, [&](int piece, int /*end*/) {
    for (int r = 0; r < op.dOut.rows; ++r) {
      const std::int32_t token = forward.tokens[r];
      if (token == kNoToken || (token & (pieces - 1)) != piece) continue;
      if (pool.stop().stopRequested()) return;
      applyDropout(forward.dropout, r * cols, cols, op.dOut.row(r), dropped.row(piece));
      addScaled(forward.scale, dropped.row(piece), op.dTable + token * cols, op.dOut.cols);
    }
  });
}

}  // namespace fermata::kernels::cpu
