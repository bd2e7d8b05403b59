// This file rounds the weights to a few levels, in two passes: the first finds each tensor's scale.

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/softmax.hpp"

namespace fermata::kernels::cpu {
namespace {

/// Returns the largest magnitude among the sums.
FERMATA_VECTORISED float addResiduals(float* weights, const float* residuals, std::size_t size) {
  for (std::size_t i = 0; i < size; ++i) weights[i] += residuals[i];
  return reduce(
      size, 0.0F, [=](std::size_t i) { return std::abs(weights[i]); },
      [](float a, float b) { return a > b ? a : b; });
}

FERMATA_VECTORISED void roundPiece(Quantize op, QuantizedPiece piece) {
  const float largest = largestOf(op.largest + piece.firstPiece, piece.pieces);
  for (std::size_t i = piece.begin; i < piece.begin + piece.size; ++i) {
    const float exact = op.weights[i];
    op.weights[i] = quantized(exact, largest, op.levels);
    op.residuals[i] = exact - op.weights[i];
  }
}

}  // namespace

void run(ThreadPool& pool, const Quantize& op) {
  const auto forEachPiece = [&](const auto& body) {
    pool.forPieces(
        op.count, std::size_t{1},
        [&](std::size_t i, std::size_t /*end*/) { body(i, op.pieces[i]); },
        ThreadPool::OnStop::Finish);
  };
  forEachPiece([&](std::size_t i, const QuantizedPiece& piece) {
    op.largest[i] = addResiduals(op.weights + piece.begin, op.residuals + piece.begin, piece.size);
  });
  forEachPiece([&](std::size_t /*i*/, const QuantizedPiece& piece) { roundPiece(op, piece); });
}

}  // namespace fermata::kernels::cpu
