// This file computes the recurrence of an SSRU and its gradient. A thread takes whole sentences,
// and vectorises over the columns, which don't depend on each other.

#include <algorithm>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/ssru_cell.hpp"

namespace fermata::kernels::cpu {
namespace {

/// The running values of this many columns stay on the stack.
constexpr int kRunningColumns = 256;

FERMATA_VECTORISED void recur(const Ssru& op, SsruRows rows, int first, int count) {
  std::array<float, kRunningColumns> cell{};
  if (rows.before != nullptr) std::copy_n(rows.before + first, count, cell.data());
  const float* bias = op.bias + first;
  for (int row = rows.begin; row < rows.end; ++row) {
    const float* x = op.in.row(row) + first;
    const float* f = x + op.out.cols;
    float* out = op.out.row(row) + first;
#pragma omp simd
    for (int c = 0; c < count; ++c) {
      cell[c] = nextCell(cell[c], x[c], sigmoid(f[c] + bias[c]));
      out[c] = relu(cell[c]);
    }
    std::copy_n(cell.data(), count, op.cells.row(row) + first);
  }
}

FERMATA_VECTORISED void recurBackward(const SsruBackward& op, SsruRows rows, int first, int count) {
  static constexpr std::array<float, kRunningColumns> kNoCells{};
  const Ssru& forward = op.forward;
  const float* bias = forward.bias + first;
  std::array<float, kRunningColumns> dCell{};
  for (int row = rows.end - 1; row >= rows.begin; --row) {
    const float* x = forward.in.row(row) + first;
    const float* f = x + op.dOut.cols;
    const float* cell = forward.cells.row(row) + first;
    const float* before = row > rows.begin ? cell - forward.cells.stride : kNoCells.data();
    const float* dOut = op.dOut.row(row) + first;
    float* dX = op.dIn.row(row) + first;
    float* dF = dX + op.dOut.cols;
#pragma omp simd
    for (int c = 0; c < count; ++c) {
      const CellGradient gradient = cellGradient(dCell[c] + dOut[c] * reluSlope(cell[c]), before[c],
                                                 x[c], sigmoid(f[c] + bias[c]));
      dX[c] = gradient.x;
      dF[c] = gradient.f;
      dCell[c] = gradient.before;
    }
  }
}

template <class Body>
void forSentences(ThreadPool& pool, const Ssru& op, const Body& body) {
  const int cols = op.out.cols;
  pool.forRows(op.sentences, cols * (op.out.rows / op.sentences), [&](int sentence) {
    for (int first = 0; first < cols; first += kRunningColumns)
      body(SsruRows(op, sentence), first, std::min(kRunningColumns, cols - first));
  });
}

}  // namespace

void run(ThreadPool& pool, const Ssru& op) {
  forSentences(pool, op, [&](SsruRows rows, int first, int n) { recur(op, rows, first, n); });
}

void run(ThreadPool& pool, const SsruBackward& op) {
  forSentences(pool, op.forward,
               [&](SsruRows rows, int first, int n) { recurBackward(op, rows, first, n); });
  run(pool, AddRows{op.dIn.columnRange(op.dOut.cols, op.dOut.cols), op.dBias});
}

}  // namespace fermata::kernels::cpu
