// This file computes matrix products by dividing them among the threads: into blocks for libxsmm,
// or into tiles for OpenBLAS.

#include <algorithm>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/openblas.hpp"

namespace fermata::kernels::cpu {
namespace {

int countOf(const Extent& whole, const Extent& part) {
  return divideUp(whole.rows, part.rows) * divideUp(whole.cols, part.cols);
}

/// Returns where part number `index` starts. Parts are numbered down each column in turn, so that a
/// thread's next part uses the same part of b.
Extent startOf(int index, const Extent& whole, const Extent& part, int depth) {
  const int down = divideUp(whole.rows, part.rows);
  return {index % down * part.rows, index / down * part.cols, depth};
}

/// Chooses the block size. Large blocks need the least copying, but many small ones keep all
/// threads busy to the end. Every block size gives the same bits.
Extent blockFor(const Extent& size, int cellCols, int threads) {
  constexpr int kBlocksForEachThread = 6;
  constexpr int kLeastWork = 1 << 19;  // This many multiplications take about ten microseconds.
  const int depth = std::min(size.depth, Multiplier::kBlockDepth);
  Extent most{Multiplier::kBlockRows, Multiplier::blockCols(depth), depth};
  for (;;) {
    const Extent block{evenPart(size.rows, most.rows, Multiplier::kCellRows),
                       evenPart(size.cols, most.cols, cellCols), depth};
    const bool enough = threads == 1 || countOf(size, block) >= kBlocksForEachThread * threads;
    if (enough || block.rows * block.cols * depth < kLeastWork) return block;
    if (block.cols > cellCols &&
        (block.cols >= 8 * block.rows || block.rows == Multiplier::kCellRows)) {
      most.cols = roundUp(block.cols / 2, cellCols);
    } else if (block.rows > Multiplier::kCellRows) {
      most.rows = roundUp(block.rows / 2, Multiplier::kCellRows);
    } else {
      return block;
    }
  }
}

/// The blocks of one product for one range of its depth. A range past the end has no blocks.
struct DepthPanel {
  DepthPanel(const Product& whole, const Extent& each, int number)
      : product(whole),
        block(each),
        depth(number * each.depth),
        blocks(depth < whole.size.depth ? countOf(whole.size, each) : 0) {}

  Product at(int index) const {
    return product.part(startOf(index, product.size, block, depth), block);
  }

  const Product& product;
  Extent block;
  int depth;
  int blocks;
};

/// Computes two independent products together. `second` may be empty.
void multiplyInBlocks(ThreadPool& pool, Multipliers& multipliers, const Product& first,
                      const Product& second) {
  const int cellCols = multipliers[0].cellCols();
  const Extent firstBlock = blockFor(first.size, cellCols, pool.threads());
  const Extent secondBlock =
      second.size.depth > 0 ? blockFor(second.size, cellCols, pool.threads()) : Extent{};
  for (int number = 0;; ++number) {
    const DepthPanel one(first, firstBlock, number);
    const DepthPanel other(second, secondBlock, number);
    if (one.blocks + other.blocks == 0) return;
    for (Multiplier& multiplier : multipliers) multiplier.clearCopy();
    // oneTBB splits a range in half, so give each product one half, even if that leaves some pieces
    // empty.
    const int half = std::max(one.blocks, other.blocks);
    const bool both = one.blocks > 0 && other.blocks > 0;
    pool.forPieces(both ? 2 * half : half, 1, [&](int piece, int /*end*/) {
      const DepthPanel& panel = piece < half && one.blocks > 0 ? one : other;
      if (piece % half < panel.blocks)
        multipliers[ThreadPool::thread()].multiplyBlock(panel.at(piece % half));
    });
  }
}

/// Chooses the tile size. OpenBLAS copies both operands in each call, which favours large tiles.
/// Small tiles are easier to share among threads, and a quick stop needs each call to take a few
/// milliseconds at most. Tiling changes OpenBLAS's bits, so the tile size depends only on the
/// shape.
Extent tileFor(const Extent& size) {
  constexpr int kSmallestSide = 128;
  constexpr int kWantedTiles = 8;
  constexpr int kUnit = 16;
  Extent tile{evenPart(size.rows, 512, kUnit), evenPart(size.cols, 512, kUnit), 1024};
  while (countOf(size, tile) < kWantedTiles) {
    int& longer = tile.rows >= tile.cols ? tile.rows : tile.cols;
    if (longer < 2 * kSmallestSide) break;
    longer = roundUp(longer / 2, kUnit);
  }
  return tile;
}

void multiplyInTiles(ThreadPool& pool, const Product& product) {
  const Extent tile = tileFor(product.size);
  pool.forPieces(countOf(product.size, tile), 1, [&](int index, int /*end*/) {
    for (int k = 0; k < product.size.depth && !pool.stop().stopRequested(); k += tile.depth) {
      multiplyByBlas(product.part(startOf(index, product.size, tile, k), tile));
    }
  });
}

Product productOf(const Matmul& op) {
  return {.size = {op.c.rows, op.c.cols, op.depth()},
          .a = {op.a.floats(), op.a.stride, op.transposeA},
          .b = {op.b.floats(), op.b.stride, op.transposeB},
          .c = op.c.floats(),
          .cStride = op.c.stride,
          .accumulate = op.accumulate,
          .bias = static_cast<const float*>(op.bias)};
}

}  // namespace

void run(ThreadPool& pool, Multipliers& multipliers, const Matmul& op) {
  if (multipliers[0].usesBlas()) return multiplyInTiles(pool, productOf(op));
  multiplyInBlocks(pool, multipliers, productOf(op), {});
}

void run(ThreadPool& pool, Multipliers& multipliers, const MatmulPair& op) {
  if (!multipliers[0].usesBlas()) {
    return multiplyInBlocks(pool, multipliers, productOf(op.first), productOf(op.second));
  }
  multiplyInTiles(pool, productOf(op.first));
  multiplyInTiles(pool, productOf(op.second));
}

}  // namespace fermata::kernels::cpu
