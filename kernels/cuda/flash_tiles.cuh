// This file holds what the forward and backward passes of flash attention share.
//
// A block handles one tile of rows of one head of one sentence, and each of its warps handles 16 of
// those rows. A tile's height therefore follows from the block's size, which is chosen to hold the
// batch's longest sentence if possible. Sums run in order over 16 keys or queries at a time, so a
// sentence's results depend neither on the tile size nor on the rest of the batch.

#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/cuda/dropout.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/operations.hpp"

namespace fermata::kernels::cuda::flash {

inline constexpr int kMaxTileRows = 64;
/// The block size to declare in the launch bounds. It leaves each thread the registers it needs.
inline constexpr int kBoundThreads = 256;

FERMATA_DEVICE int tileRows() { return static_cast<int>(blockDim.x) / 2; }
FERMATA_DEVICE int firstRowOfWarp() { return 16 * warp(); }

/// A 16 × 16 matrix of floats, spread over the registers of a warp's lanes.
struct Square {
  float values[8] = {};

  /// Returns which of the lane's two rows value `i` is in.
  static FERMATA_DEVICE int half(int i) { return i / 2 % 2; }
  static FERMATA_DEVICE int row(int i) { return lane() / 4 + 8 * half(i); }
  static FERMATA_DEVICE int col(int i) { return 2 * (lane() % 4) + i % 2 + 8 * (i / 4); }

  FERMATA_DEVICE float& operator[](int i) { return values[i]; }
  FERMATA_DEVICE Fragment rounded() const {
    return {{pairOf(values[0], values[1]), pairOf(values[2], values[3]),
             pairOf(values[4], values[5]), pairOf(values[6], values[7])}};
  }
};

/// A warp's 16 rows of a head, in registers.
template <class Part, int kWidth>
struct Strip {
  Part parts[kWidth / 16];
};

/// A range of columns in some consecutive rows of global memory.
struct Rows {
  Bfloat16* first;
  int stride;
  int count;  ///< This may be negative, or more than a tile holds.

  FERMATA_DEVICE Bfloat16* at(int row, int col) const { return first + row * stride + col; }
};

/// The block's part of the work. The head is the grid's first index, because the heads of a
/// sentence read the same rows of memory.
struct Head {
  FERMATA_DEVICE Head(const Attend& op, int width)
      : heads(op.heads),
        index(static_cast<int>(blockIdx.x)),
        sentence(static_cast<int>(blockIdx.z)),
        tileStart(static_cast<int>(blockIdx.y) * tileRows()),
        firstColumn(index * width),
        causal(op.offsets.causal) {
    firstQuery = op.offsets.queryStarts[sentence];
    firstKey = op.offsets.keyStarts[sentence];
    queries = op.offsets.queryStarts[sentence + 1] - firstQuery;
    keys = op.offsets.keyStarts[sentence + 1] - firstKey;
  }

  FERMATA_DEVICE Rows queryRows(const Matrix& matrix, int start) const {
    return {matrix.at<Bfloat16>(firstQuery + start, firstColumn), matrix.stride, queries - start};
  }
  FERMATA_DEVICE Rows keyRows(const Matrix& matrix, int start) const {
    return {matrix.at<Bfloat16>(firstKey + start, firstColumn), matrix.stride, keys - start};
  }
  /// Returns the query's index in `logSums`.
  FERMATA_DEVICE std::size_t slotOf(int query) const {
    return static_cast<std::size_t>(firstQuery + query) * heads + index;
  }

  FERMATA_DEVICE bool sees(int query, int key) const {
    return key < keys && (!causal || key <= query);
  }
  /// Returns how many keys are visible to at least one of the `count` queries from `start` on.
  FERMATA_DEVICE int keysSeen(int start, int count) const {
    return start >= queries ? 0 : causal ? least(keys, start + count) : keys;
  }

  int heads, index, sentence, tileStart, firstColumn;
  bool causal;
  int firstQuery, firstKey, queries, keys;
};

/// Some rows of a head, in shared memory.
template <int kWidth>
struct Tile {
  /// The padding spreads any eight rows over all memory banks.
  static constexpr int kStride = kWidth + 8;
  static constexpr int kCopyRounds = kWidth / 16;
  static constexpr int kLanesPerRow = kWidth / 8;

  static std::size_t bytes(int rows) { return rows * kStride * sizeof(Bfloat16); }
  /// Returns tile `n`. Tiles are stored one after another, and other arrays follow them.
  static FERMATA_DEVICE Tile number(int n) {
    return {static_cast<Bfloat16*>(dynamicSharedMemory()) + n * tileRows() * kStride};
  }

  /// These two locate the eight elements that this thread moves in each round of a copy.
  static FERMATA_DEVICE int movedRow(int round) {
    return static_cast<int>((round * blockDim.x + threadIdx.x) / kLanesPerRow);
  }
  static FERMATA_DEVICE int movedColumn() { return 8 * (lane() % kLanesPerRow); }

  FERMATA_DEVICE Bfloat16* at(int row, int col) const { return data + row * kStride + col; }

  /// Starts copying `from` into the tile. Rows past the end of `from` become 0.
  FERMATA_DEVICE void fetch(const Rows& from) const {
#pragma unroll
    for (int round = 0; round < kCopyRounds; ++round) {
      const int row = movedRow(round);
      if (row < from.count) {
        startCopy(at(row, movedColumn()), from.at(row, movedColumn()));
      } else {
        store(at(row, movedColumn()), uint4{});
      }
    }
  }

  FERMATA_DEVICE void copyTo(const Rows& to) const {
#pragma unroll
    for (int round = 0; round < kCopyRounds; ++round) {
      const int row = movedRow(round);
      if (row < to.count) store(to.at(row, movedColumn()), load(at(row, movedColumn())));
    }
  }

  FERMATA_DEVICE Strip<Fragment, kWidth> stripOfWarp() const {
    Strip<Fragment, kWidth> strip;
#pragma unroll
    for (int p = 0; p < kWidth / 16; ++p) strip.parts[p] = ldmatrix(rowOfLane(firstRowOfWarp(), p));
    return strip;
  }

  /// Scales and rounds `strip` into the warp's rows. Each of the lane's two rows has its own
  /// factor.
  FERMATA_DEVICE void put(const Strip<Square, kWidth>& strip, float upper, float lower) const {
#pragma unroll
    for (int p = 0; p < kWidth / 16; ++p) {
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        const float factor = Square::half(i) == 0 ? upper : lower;
        const float* x = strip.parts[p].values + i;
        Bfloat16* to = at(firstRowOfWarp() + Square::row(i), 16 * p + Square::col(i));
        *reinterpret_cast<std::uint32_t*>(to) = pairOf(x[0] * factor, x[1] * factor);
      }
    }
  }

  /// Returns strip × (the 16 rows from `row` on)ᵀ.
  FERMATA_DEVICE Square dots(const Strip<Fragment, kWidth>& strip, int row) const {
    Square sums;
#pragma unroll
    for (int p = 0; p < kWidth / 16; ++p) {
      const Fragment b = ldmatrix(rowOfLane(row, p));
      multiplyAdd(sums.values, strip.parts[p], b.pairs[0], b.pairs[2]);
      multiplyAdd(sums.values + 4, strip.parts[p], b.pairs[1], b.pairs[3]);
    }
    return sums;
  }

  /// Computes sums += weights × (the 16 rows from `row` on).
  FERMATA_DEVICE void addWeighted(Strip<Square, kWidth>& sums, const Square& weights,
                                  int row) const {
    const Fragment a = weights.rounded();
#pragma unroll
    for (int p = 0; p < kWidth / 16; ++p) {
      const Fragment b = ldmatrixTransposed(rowOfLane(row, p));
      multiplyAdd(sums.parts[p].values, a, b.pairs[0], b.pairs[1]);
      multiplyAdd(sums.parts[p].values + 4, a, b.pairs[2], b.pairs[3]);
    }
  }

  /// Returns the address that this lane supplies to load the 16 × 16 `Fragment` at (`row`, 16 ×
  /// `p`).
  FERMATA_DEVICE const Bfloat16* rowOfLane(int row, int p) const {
    return at(row + lane() % 16, 16 * p + lane() / 16 * 8);
  }

  Bfloat16* data;
};

/// The dropout mask for a tile of queries and a tile of keys, in shared memory. Generating it
/// together takes three Philox blocks for 16 elements. Lanes working alone would need 8 to 16.
struct Mask {
  static std::size_t bytes(int rows) { return rows * rows / 8; }

  FERMATA_DEVICE void draw(const Attend& op, const Head& head, int queryStart, int keyStart) const {
    const std::uint64_t first =
        static_cast<std::uint64_t>(op.offsets.pairStarts[head.sentence]) * op.heads +
        static_cast<std::uint64_t>(head.index) * head.queries * head.keys;
    const int row = thread() / 2;
    const int query = queryStart + row;
    for (int col = thread() % 2 * 16; col < tileRows(); col += 32) {
      const int key = keyStart + col;
      const std::uint64_t element = first + static_cast<std::uint64_t>(query) * head.keys + key;
      word(row, col) = query < head.queries && head.sees(query, key)
                           ? static_cast<std::uint16_t>(keptBits<16>(op.dropout, element))
                           : 0;
    }
  }

  /// Returns whether dropout keeps a query's weight for a key. Both count from their tile's start.
  FERMATA_DEVICE bool keeps(int row, int col) const {
    return (word(row, col) >> col % 16 & 1) != 0;
  }

  FERMATA_DEVICE std::uint16_t& word(int row, int col) const {
    return words[static_cast<unsigned>(col) / 16 * tileRows() + row];
  }

  std::uint16_t* words;
};

inline float scaleOf(const Attend& op) {
  const int width = op.q.cols / op.heads;
  return 1 / std::sqrt(static_cast<float>(width));
}

/// Returns the shape of a launch. The caller must add the size of its shared memory.
inline LaunchShape shapeFor(const Attend& op) {
  const int longest = std::max(op.offsets.longest, 1);
  const unsigned rows = roundUpTo(divideUp(longest, divideUp(longest, kMaxTileRows)), 16);
  return {dim3(op.heads, divideUp(longest, rows), op.offsets.sentences),
          static_cast<int>(2 * rows)};
}

/// Calls `use` with `op` for each range of its sentences that one grid can cover.
template <class Use>
void forGrids(const Attend& op, Use use) {
  for (int first = 0; first < op.offsets.sentences; first += kMaxGridYZ) {
    Attend some = op;
    some.offsets.sentences = std::min(kMaxGridYZ, op.offsets.sentences - first);
    some.offsets.queryStarts += first;
    some.offsets.keyStarts += first;
    some.offsets.pairStarts += first;
    use(some);
  }
}

/// Calls `use` with the head's width and whether there is dropout, as compile-time constants.
template <class Use>
void withKindOf(const Attend& op, Use use) {
  const auto withWidth = [&](auto width) {
    op.dropout.active() ? use(width, std::true_type{}) : use(width, std::false_type{});
  };
  if (op.q.cols == 32 * op.heads) return withWidth(std::integral_constant<int, 32>{});
  if (op.q.cols == 64 * op.heads) return withWidth(std::integral_constant<int, 64>{});
  withWidth(std::integral_constant<int, 128>{});
}

}  // namespace fermata::kernels::cuda::flash
