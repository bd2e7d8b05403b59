// This file computes the recurrence of an SSRU and its gradient. A thread walks along one column of
// one sentence, so adjacent threads access adjacent memory, and the running value is in a register.

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/eight.cuh"
#include "kernels/ssru_cell.hpp"

namespace fermata::kernels::cuda {
namespace {

FERMATA_ELEMENT std::size_t columnsToWalk(const Ssru& op) {
  return static_cast<std::size_t>(op.sentences) * op.out.cols;
}

template <class T>
FERMATA_KERNEL(kThreads)
recur(Ssru op) {
  if (itemOfThread() >= columnsToWalk(op)) return;
  const int width = op.out.cols;
  const int col = static_cast<int>(itemOfThread() % width);
  const SsruRows rows(op, static_cast<int>(itemOfThread() / width));
  const float bias = op.bias[col];
  float cell = rows.before != nullptr ? rows.before[col] : 0.0F;
  for (int row = rows.begin; row < rows.end; ++row) {
    const T* in = op.in.at<T>(row, col);
    cell = nextCell(cell, widen(in[0]), sigmoid(widen(in[width]) + bias));
    op.cells.row(row)[col] = cell;
    narrow(op.out.at<T>(row, col), relu(cell));
  }
}

template <class T>
FERMATA_KERNEL(kThreads)
recurBackward(SsruBackward op) {
  const Ssru& forward = op.forward;
  if (itemOfThread() >= columnsToWalk(forward)) return;
  const int width = op.dOut.cols;
  const int col = static_cast<int>(itemOfThread() % width);
  const SsruRows rows(forward, static_cast<int>(itemOfThread() / width));
  const float bias = forward.bias[col];
  float cell = forward.cells.row(rows.end - 1)[col];
  float dCell = 0;
  for (int row = rows.end - 1; row >= rows.begin; --row) {
    const T* in = forward.in.at<T>(row, col);
    const float before = row > rows.begin ? forward.cells.row(row - 1)[col] : 0.0F;
    const CellGradient gradient =
        cellGradient(dCell + widen(*op.dOut.at<T>(row, col)) * reluSlope(cell), before,
                     widen(in[0]), sigmoid(widen(in[width]) + bias));
    narrow(op.dIn.at<T>(row, col), gradient.x);
    narrow(op.dIn.at<T>(row, width + col), gradient.f);
    dCell = gradient.before;
    cell = before;
  }
}

}  // namespace

void run(Queue& queue, const Ssru& op) {
  withTypeOf(op.in,
             [&]<class T>(T) { launch(queue, recur<T>, threadPerItem(columnsToWalk(op)), op); });
}

void run(Queue& queue, const SsruBackward& op) {
  withTypeOf(op.dIn, [&]<class T>(T) {
    launch(queue, recurBackward<T>, threadPerItem(columnsToWalk(op.forward)), op);
  });
  run(queue, AddRows{op.dIn.columnRange(op.dOut.cols, op.dOut.cols), op.dBias});
}

}  // namespace fermata::kernels::cuda
