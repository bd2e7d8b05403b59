// This file computes the Adam update in one pass over all weights, with one block for each tile and
// four weights for each thread. It also rounds the new weights to bfloat16 for the matrix products.
#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/instructions.cuh"
#include "kernels/element.hpp"

namespace fermata::kernels::cuda {
namespace {

static_assert(WeightTile::kMostWeights == 4 * kThreads);

struct alignas(16) Four {
  float values[4];
};

FERMATA_DEVICE Four loadFour(const float* from) { return *reinterpret_cast<const Four*>(from); }
FERMATA_DEVICE void storeFour(float* to, const Four& x) { *reinterpret_cast<Four*>(to) = x; }
FERMATA_DEVICE void storeFour(Bfloat16* to, const Four& x) {
  const float* w = x.values;
  *reinterpret_cast<uint2*>(to) = {pairOf(w[0], w[1]), pairOf(w[2], w[3])};
}

FERMATA_KERNEL(kThreads) adam(Adam op) {
  const WeightTile tile = op.tiles.data[blockIdx.x];
  if (4 * thread() >= tile.size) return;
  const std::size_t saved = tile.saved + 4 * thread();
  const std::size_t compute = tile.computeOffsetOf(4 * thread());
  const Four gradients = loadFour(op.gradients + compute);
  Four weights = loadFour(op.weights + saved);
  Four moment1 = loadFour(op.moment1 + saved);
  Four moment2 = loadFour(op.moment2 + saved);
  Four average = op.average != nullptr ? loadFour(op.average + saved) : Four{};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    weights.values[i] -=
        adamStep(op.factors, gradients.values[i], moment1.values[i], moment2.values[i]);
    average.values[i] = movedAverage(op.factors, average.values[i], weights.values[i]);
  }
  storeFour(op.weights + saved, weights);
  storeFour(op.moment1 + saved, moment1);
  storeFour(op.moment2 + saved, moment2);
  if (op.average != nullptr) storeFour(op.average + saved, average);
  if (op.rounded != nullptr) storeFour(op.rounded + compute, weights);
}

FERMATA_KERNEL(kThreads) roundWeights(RoundWeights op) {
  const WeightTile tile = op.tiles.data[blockIdx.x];
  if (4 * thread() >= tile.size) return;
  storeFour(op.rounded + tile.computeOffsetOf(4 * thread()),
            loadFour(op.weights + tile.saved + 4 * thread()));
}

}  // namespace

void run(Queue& queue, const Adam& op) {
  launch(queue, adam, {static_cast<unsigned>(op.tiles.count)}, op);
}

void run(Queue& queue, const RoundWeights& op) {
  launch(queue, roundWeights, {static_cast<unsigned>(op.tiles.count)}, op);
}

}  // namespace fermata::kernels::cuda
