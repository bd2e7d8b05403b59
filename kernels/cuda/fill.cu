// This file fills device memory with zeros, with uniform random numbers, or with copies of a bias.

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/launch.cuh"

namespace fermata::kernels::cuda {
namespace {

FERMATA_KERNEL(kThreads) fillUniform(FillUniform op) {
  const std::size_t i = itemOfThread();
  if (i < op.out.size()) op.out.floats()[i] = op.limit * randomSigned(op.stream, i);
}

/// One block fills each row, because the logits have few rows, and those are long.
FERMATA_KERNEL(kThreads) fillRows(const float* __restrict__ values, Matrix to) {
  float* __restrict__ row = to.row(static_cast<int>(blockIdx.x));
  for (int c = thread(); c < to.cols; c += kThreads) row[c] = values[c];
}

}  // namespace

void run(Queue& queue, const Zero& op) {
  queue.checkLaunch(cudaMemsetAsync(op.data, 0, op.bytes, queue.stream().get()));
}

void run(Queue& queue, const FillUniform& op) {
  launch(queue, fillUniform, threadPerItem(op.out.size()), op);
}

void copyBias(Queue& queue, const float* bias, const Matrix& to) {
  launch(queue, fillRows, {dim3(to.rows)}, bias, to);
}

}  // namespace fermata::kernels::cuda
