// This file computes dropout and the residual in a separate pass, for steps that no norm follows.
// It also drops whole words.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/dropout.cuh"

namespace fermata::kernels::cuda {
namespace {

/// This kernel treats the matrix as one long row.
template <class T>
FERMATA_KERNEL(kThreads)
dropAndAdd(DropAndAdd op) {
  const std::size_t first = 8 * itemOfThread();
  if (first >= op.in.size()) return;
  const int left = first + 8 <= op.in.size() ? 8 : static_cast<int>(op.in.size() - first);
  const auto mine = [&](const Matrix& matrix) { return static_cast<T*>(matrix.data) + first; };

  Vec8 x = unpack(loadUpTo<T>(mine(op.in), left));
  if (op.bias != nullptr) {
    const int col = static_cast<int>(first % op.in.cols);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] += op.bias[(col + i) % op.in.cols];
  }
  x = dropped<T>(op.dropout.after(first), 0, 0, 0, x);
  if (op.addend.data != nullptr) x += unpack(loadUpTo<T>(mine(op.addend), left));
  storeUpTo<T>(mine(op.out), left, pack<T>(x));
}

FERMATA_KERNEL(kThreads) dropWords(DropWords op) {
  const std::size_t i = itemOfThread();
  if (i < static_cast<std::size_t>(op.size) && op.dropout.factorAt(i) == 0) op.tokens[i] = kNoToken;
}

}  // namespace

void run(Queue& queue, const DropAndAdd& op) {
  withTypeOf(op.in, [&]<class T>(T) {
    launch(queue, dropAndAdd<T>, threadPerItem((op.in.size() + 7) / 8), op);
  });
}

void run(Queue& queue, const DropWords& op) {
  launch(queue, dropWords, threadPerItem(op.size), op);
}

}  // namespace fermata::kernels::cuda
