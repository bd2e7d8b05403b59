// This file computes the Adam update and the moving average of the weights, one tile at a time.

#include <stdexcept>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/element.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void update(Adam op, WeightTile tile) {
  for (int first = 0; first < tile.size; first += tile.cols) {
    const float* gradients = op.gradients + tile.computeOffsetOf(first);
    const std::size_t row = tile.saved + first;
    if (op.moment1 == nullptr) {
#pragma omp simd
      for (int i = 0; i < tile.cols; ++i) op.weights[row + i] -= sgdStep(op.factors, gradients[i]);
      continue;
    }
#pragma omp simd
    for (int i = 0; i < tile.cols; ++i) {
      op.weights[row + i] -=
          adamStep(op.factors, gradients[i], op.moment1[row + i], op.moment2[row + i]);
    }
  }
  if (op.average == nullptr) return;
#pragma omp simd
  for (std::size_t i = tile.saved; i < tile.saved + tile.size; ++i) {
    op.average[i] = movedAverage(op.factors, op.average[i], op.weights[i]);
  }
}

}  // namespace

void run(ThreadPool& /*pool*/, const RoundWeights& /*op*/) {
  throw std::logic_error("the CPU was given bfloat16");
}

void run(ThreadPool& pool, const Adam& op) {
  const auto updateTiles = [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) update(op, op.tiles.data[i]);
  };
  pool.forPieces(op.tiles.count, ThreadPool::kPieceElements / WeightTile::kMaxWeights, updateTiles,
                 ThreadPool::OnStop::Finish);
}

}  // namespace fermata::kernels::cpu
