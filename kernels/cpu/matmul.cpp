#include <algorithm>

#include "kernels/cpu/blas.hpp"
#include "kernels/cpu/run.hpp"

namespace fermata::kernels::cpu {
namespace {

// The library copies both operands of each call, which favours large tiles. Sharing among threads
// favours many, and a stop wants each call to take a few milliseconds at most.
constexpr int kLargestSide = 512;
constexpr int kSmallestSide = 128;
constexpr int kWantedTiles = 8;
constexpr int kDepthStep = 1024;
constexpr int kVectorWidth = 16;

int divideUp(int a, int b) { return (a + b - 1) / b; }

/// One side of the output, cut into nearly equal parts.
struct Cut {
  explicit Cut(int whole) : length(whole), parts(divideUp(whole, kLargestSide)) {}

  int side() const { return divideUp(divideUp(length, parts), kVectorWidth) * kVectorWidth; }
  int tiles() const { return divideUp(length, side()); }

  int length;
  int parts;
};

/// The part of op(matrix) that starts at `row` and `col`.
Operand part(const Matrix& matrix, bool transposed, int row, int col) {
  return {transposed ? matrix.row(col) + row : matrix.row(row) + col, matrix.cols, transposed};
}

}  // namespace

void run(Team& team, const Matmul& op) {
  // Tiling changes the bits, so it follows from the shape alone.
  Cut down(op.c.rows);
  Cut across(op.c.cols);
  while (down.tiles() * across.tiles() < kWantedTiles) {
    Cut& longer = down.side() >= across.side() ? down : across;
    if (longer.side() < 2 * kSmallestSide) break;
    longer.parts *= 2;
  }
  const int depth = op.transposeA ? op.a.rows : op.a.cols;

  team.forPieces(down.tiles() * across.tiles(), 1, [&](int tile, int /*end*/) {
    const int row = tile / across.tiles() * down.side();
    const int col = tile % across.tiles() * across.side();
    const int rows = std::min(down.side(), op.c.rows - row);
    const int cols = std::min(across.side(), op.c.cols - col);
    if (op.bias != nullptr) {
      for (int r = row; r < row + rows; ++r) std::copy_n(op.bias + col, cols, op.c.row(r) + col);
    }
    for (int k = 0; k < depth && !team.stop().stopRequested(); k += kDepthStep) {
      const bool keep = k > 0 || op.accumulate || op.bias != nullptr;
      gemm(rows, cols, std::min(kDepthStep, depth - k), 1, part(op.a, op.transposeA, row, k),
           part(op.b, op.transposeB, k, col), keep ? 1 : 0, op.c.row(row) + col, op.c.cols);
    }
  });
}

}  // namespace fermata::kernels::cpu
