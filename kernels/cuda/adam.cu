// This file computes the Adam update in one pass over all weights, with one block for each tile and
// four weights for each thread. It also rounds the new weights to bfloat16 for the matrix products.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/instructions.cuh"
#include "kernels/element.hpp"

namespace fermata::kernels::cuda {
namespace {

static_assert(WeightTile::kMaxWeights == 4 * kThreads);

struct alignas(16) Vec4 {
  float values[4];
};

FERMATA_DEVICE Vec4 loadVec4(const float* from) { return *reinterpret_cast<const Vec4*>(from); }
FERMATA_DEVICE void storeVec4(float* to, const Vec4& x) { *reinterpret_cast<Vec4*>(to) = x; }
FERMATA_DEVICE void storeVec4(Bfloat16* to, const Vec4& x) {
  const float* w = x.values;
  *reinterpret_cast<uint2*>(to) = {pairOf(w[0], w[1]), pairOf(w[2], w[3])};
}

FERMATA_KERNEL(kThreads) adam(Adam op) {
  const WeightTile tile = op.tiles.data[blockIdx.x];
  if (4 * thread() >= tile.size) return;
  const std::size_t saved = tile.saved + 4 * thread();
  const std::size_t compute = tile.computeOffsetOf(4 * thread());
  const Vec4 gradients = loadVec4(op.gradients + compute);
  Vec4 weights = loadVec4(op.weights + saved);
  Vec4 moment1 = loadVec4(op.moment1 + saved);
  Vec4 moment2 = loadVec4(op.moment2 + saved);
  Vec4 average = op.average != nullptr ? loadVec4(op.average + saved) : Vec4{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    weights.values[i] -=
        adamStep(op.factors, gradients.values[i], moment1.values[i], moment2.values[i]);
    average.values[i] = movedAverage(op.factors, average.values[i], weights.values[i]);
  }
  storeVec4(op.weights + saved, weights);
  storeVec4(op.moment1 + saved, moment1);
  storeVec4(op.moment2 + saved, moment2);
  if (op.average != nullptr) storeVec4(op.average + saved, average);
  if (op.rounded != nullptr) storeVec4(op.rounded + compute, weights);
}

FERMATA_KERNEL(kThreads) descend(Adam op) {
  const WeightTile tile = op.tiles.data[blockIdx.x];
  if (4 * thread() >= tile.size) return;
  const std::size_t saved = tile.saved + 4 * thread();
  const std::size_t compute = tile.computeOffsetOf(4 * thread());
  const Vec4 gradients = loadVec4(op.gradients + compute);
  Vec4 weights = loadVec4(op.weights + saved);
  Vec4 average = op.average != nullptr ? loadVec4(op.average + saved) : Vec4{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    weights.values[i] -= sgdStep(op.factors, gradients.values[i]);
    average.values[i] = movedAverage(op.factors, average.values[i], weights.values[i]);
  }
  storeVec4(op.weights + saved, weights);
  if (op.average != nullptr) storeVec4(op.average + saved, average);
  if (op.rounded != nullptr) storeVec4(op.rounded + compute, weights);
}

FERMATA_KERNEL(kThreads) roundWeights(RoundWeights op) {
  const WeightTile tile = op.tiles.data[blockIdx.x];
  if (4 * thread() >= tile.size) return;
  storeVec4(op.rounded + tile.computeOffsetOf(4 * thread()),
            loadVec4(op.weights + tile.saved + 4 * thread()));
}

}  // namespace

void run(Queue& queue, const Adam& op) {
  launch(queue, op.moment1 != nullptr ? adam : descend, {static_cast<unsigned>(op.tiles.count)},
         op);
}

void run(Queue& queue, const RoundWeights& op) {
  launch(queue, roundWeights, {static_cast<unsigned>(op.tiles.count)}, op);
}

}  // namespace fermata::kernels::cuda
