// This file rounds the weights to a few levels, with one block for each piece of a tensor. The
// first kernel finds each piece's largest magnitude, and the second joins those of a tensor.

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/reduce.cuh"
#include "kernels/element.hpp"

namespace fermata::kernels::cuda {
namespace {

FERMATA_KERNEL(kThreads) findLargest(Quantize op) {
  FERMATA_SHARED(shared, float[kWarps]);
  const QuantizedPiece piece = op.pieces[blockIdx.x];
  float largest = 0;
  for (std::size_t i = piece.begin + thread(); i < piece.begin + piece.size; i += kThreads)
    largest = fmaxf(largest, fabsf(op.weights[i] + op.residuals[i]));
  largest = blockReduce(shared, largest, Max{});
  if (thread() == 0) op.largest[blockIdx.x] = largest;
}

FERMATA_KERNEL(kThreads) roundToLevels(Quantize op) {
  FERMATA_SHARED(shared, float[kWarps]);
  const QuantizedPiece piece = op.pieces[blockIdx.x];
  float largest = 0;
  for (int i = thread(); i < piece.pieces; i += kThreads)
    largest = fmaxf(largest, op.largest[piece.firstPiece + i]);
  largest = blockReduce(shared, largest, Max{});
  for (std::size_t i = piece.begin + thread(); i < piece.begin + piece.size; i += kThreads) {
    const float exact = op.weights[i] + op.residuals[i];
    const float rounded = quantized(exact, largest, op.levels);
    op.weights[i] = rounded;
    op.residuals[i] = exact - rounded;
  }
}

}  // namespace

void run(Queue& queue, const Quantize& op) {
  const LaunchShape shape{static_cast<unsigned>(op.count)};
  launch(queue, findLargest, shape, op);
  launch(queue, roundToLevels, shape, op);
}

}  // namespace fermata::kernels::cuda
