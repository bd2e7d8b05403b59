// This file computes a matrix product on one thread. It packs the operands to fit the caches, and
// calls a libxsmm kernel for each cell of the result.

#include "kernels/cpu/multiplier.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "fermata/errors.hpp"
#include "kernels/cpu/openblas.hpp"
#include "kernels/cpu/packing.hpp"
#include "kernels/cpu/simd.hpp"
#include "kernels/cpu/xsmm.hpp"

namespace fermata::kernels::cpu {
namespace {

// A step is the part of a block's depth whose copy of a fits in the L2 cache. One extra cache line
// of padding keeps rows and strips from competing for the same cache sets.
constexpr int kStepDepth = 256;
constexpr int kRowOfA = kStepDepth + kLine;
constexpr int kCellOfA = Multiplier::kCellRows * kRowOfA;
int stripOfB(const Product& step, int cellCols) { return step.size.depth * cellCols + kLine; }

/// Returns the depth of one kernel call. With AVX2, a call's part of b should stay in the L1 cache
/// for the cells below it. With AVX-512 the L2 cache is fast enough, and it is better to load and
/// store each cell only once in a step.
int depthOfCall(int cellCols) { return cellCols < 64 ? kStepDepth / 2 : kStepDepth; }

// One huge page holds the copy of a, an edge cell, and the copy of b.
constexpr int kEdgeAt = Multiplier::kBlockRows * kRowOfA;
constexpr int kBAt = kEdgeAt + Multiplier::kCellRows * 64;
constexpr std::size_t kPackBytes = std::size_t{2} << 20;

/// Each stride needs its own generated kernels, so only strides of whole cache lines get any. A
/// model's widths are such strides.
bool isRound(std::ptrdiff_t stride) { return stride % kLine == 0; }
bool readsAInPlace(const Product& product) {
  return !product.a.transposed && isRound(product.a.stride);
}

/// Copying b isn't worth it if only one or two cells read the copy, as when translating a single
/// sentence.
bool readsBInPlace(const Product& product, int cellCols) {
  return product.size.rows <= 2 * Multiplier::kCellRows && !product.b.transposed &&
         isRound(product.b.stride) && product.size.cols % cellCols == 0;
}

FERMATA_ELEMENT void addBias(const Product& cell) {
  for (int r = 0; r < cell.size.rows; ++r) {
    float* row = cell.c + r * cell.cStride;
#pragma omp simd
    for (int c = 0; c < cell.size.cols; ++c) row[c] += cell.bias[c];
  }
}

FERMATA_ELEMENT void prefetch(const Product& cell, int fromCol, int toCol) {
  for (int r = 0; r < cell.size.rows; ++r) {
    for (int c = fromCol; c < toCol; c += kLine)
      __builtin_prefetch(cell.c + r * cell.cStride + c, 0, 2);
  }
}

/// Computes an irregular cell in the buffer `edge`, rounded up to a more common shape, because each
/// new shape needs its own generated kernel.
void multiplyEdge(xsmm::Shape shape, const float* a, const float* b, const Product& cell,
                  float* edge) {
  shape.rows = readsAInPlace(cell) ? cell.size.rows : roundUp(cell.size.rows, 3);
  shape.cols = roundUp(cell.size.cols, kLine);
  shape.cStride = shape.cols;
  if (shape.accumulate) {
    copyRows({cell.c, cell.cStride, cell.size.rows, cell.size.cols}, edge, shape.cStride);
  }
  xsmm::kernelFor(shape)(b, a, edge);
  copyRows({edge, shape.cStride, cell.size.rows, cell.size.cols}, cell.c, cell.cStride);
}

/// Computes all the cells that use the same part of b. Meanwhile it prefetches the next `ahead`
/// columns of c.
FERMATA_VECTORISED void multiplyColumn(const Product& column, const float* a, Operand b,
                                       int cellCols, float* edge, int ahead) {
  const bool transposed = column.a.transposed;
  std::ptrdiff_t rowOfA = kRowOfA;
  if (readsAInPlace(column)) {
    a = column.a.data;
    rowOfA = column.a.stride;
  }
  const xsmm::Shape shape{.rows = Multiplier::kCellRows,
                          .cols = cellCols,
                          .depth = column.size.depth,
                          .aStride = transposed ? Multiplier::kCellRows : static_cast<int>(rowOfA),
                          .bStride = static_cast<int>(b.stride),
                          .cStride = static_cast<int>(column.cStride),
                          .transposeA = transposed,
                          .accumulate = column.accumulate};
  const bool regular = column.size.cols == cellCols && isRound(column.cStride);
  const xsmm::Kernel whole = regular ? xsmm::kernelFor(shape) : nullptr;

  Product cell = column;
  for (int row = 0; row < column.size.rows; row += Multiplier::kCellRows) {
    cell.size.rows = std::min(Multiplier::kCellRows, column.size.rows - row);
    cell.c = column.c + row * column.cStride;
    if (ahead > 0) prefetch(cell, cellCols, cellCols + ahead);
    if (regular && cell.size.rows == Multiplier::kCellRows) {
      whole(b.data, a + row * rowOfA, cell.c);
    } else {
      multiplyEdge(shape, a + row * rowOfA, b.data, cell, edge);
    }
    if (cell.bias != nullptr) addBias(cell);
  }
}

}  // namespace

static_assert(Multiplier::kCellRows == 12, "copyStrips has a case for each width");

Multiplier::Multiplier(int cellCols) : cellCols_(cellCols) {
  if (cellCols > 0) memory_ = allocateMemory(kPackBytes);
}

void Multiplier::multiply(const Product& product) {
  if (usesBlas()) return multiplyByBlas(product);
  const Extent& size = product.size;
  const Extent block{kBlockRows, blockCols(size.depth), kBlockDepth};
  for (int depth = 0; depth < size.depth; depth += block.depth) {
    for (int col = 0; col < size.cols; col += block.cols) {
      clearCopy();
      for (int row = 0; row < size.rows; row += block.rows) {
        multiplyBlock(product.part({row, col, depth}, block));
      }
    }
  }
}

void Multiplier::multiplyBlock(const Product& block) {
  float* b = static_cast<float*>(memory_.get()) + kBAt;
  const bool inPlace = readsBInPlace(block, cellCols_);
  const bool hasB = copied_.b == block.b && copied_.size.cols == block.size.cols &&
                    copied_.size.depth == block.size.depth;
  for (int depth = 0; depth < block.size.depth; depth += kStepDepth) {
    const Product step = block.part({0, 0, depth}, {block.size.rows, block.size.cols, kStepDepth});
    if (!hasB && !inPlace) copyB(step, b);
    copyA(step);
    multiplyStep(step, hasB || !inPlace ? b : nullptr);
    b += std::ptrdiff_t{divideUp(step.size.cols, cellCols_)} * stripOfB(step, cellCols_);
  }
  if (!inPlace) copied_ = block;
}

void Multiplier::copyB(const Product& step, float* to) const {
  const auto& [rows, cols, depth] = step.size;
  const int strip = stripOfB(step, cellCols_);
  if (!step.b.transposed) {
    return copyStrips({step.b.data, step.b.stride, depth, cols}, cellCols_, to, strip);
  }
  for (int col = 0; col < cols; col += cellCols_, to += strip) {
    copyTransposed(
        {step.b.from(0, col).data, step.b.stride, std::min(cellCols_, cols - col), depth}, to,
        cellCols_);
  }
}

void Multiplier::copyA(const Product& step) const {
  auto* to = static_cast<float*>(memory_.get());
  const auto& [rows, cols, depth] = step.size;
  if (step.a.transposed) {
    copyStrips({step.a.data, step.a.stride, depth, rows}, kCellRows, to, kCellOfA);
  } else if (!readsAInPlace(step)) {
    copyRows({step.a.data, step.a.stride, rows, depth}, to, kRowOfA);
  }
}

void Multiplier::multiplyStep(const Product& step, const float* copyOfB) const {
  auto* a = static_cast<float*>(memory_.get());
  const Extent column{step.size.rows, cellCols_, depthOfCall(cellCols_)};
  for (int col = 0; col < step.size.cols; col += cellCols_) {
    const std::ptrdiff_t number = col / cellCols_;
    const Operand strip = copyOfB != nullptr
                              ? Operand{copyOfB + number * stripOfB(step, cellCols_), cellCols_}
                              : step.b.from(0, col);
    for (std::ptrdiff_t depth = 0; depth < step.size.depth; depth += column.depth) {
      const int ahead = depth == 0 ? std::min(cellCols_, step.size.cols - col - cellCols_) : 0;
      multiplyColumn(step.part({0, col, static_cast<int>(depth)}, column),
                     a + depth * (step.a.transposed ? kCellRows : 1),
                     strip.from(static_cast<int>(depth), 0), cellCols_, a + kEdgeAt, ahead);
    }
  }
}

Multipliers makeMultipliers(int threads) {
  const char* setting = std::getenv("FERMATA_MATRIX_LIBRARY");
  const std::string wanted = setting != nullptr ? setting : "";
  if (!wanted.empty() && wanted != "libxsmm" && wanted != "openblas") {
    throw InputError("FERMATA_MATRIX_LIBRARY must be libxsmm or openblas");
  }
  const int cellCols = wanted == "openblas" ? 0 : xsmm::registerColumns();
  if (cellCols == 0 && wanted == "libxsmm") {
    throw InputError("FERMATA_MATRIX_LIBRARY is libxsmm, which can't be used here");
  }
  if (cellCols == 0) setUpBlas(threads);
  Multipliers multipliers;
  multipliers.reserve(threads);
  for (int i = 0; i < threads; ++i) multipliers.emplace_back(cellCols);
  return multipliers;
}

}  // namespace fermata::kernels::cpu
