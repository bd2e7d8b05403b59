// This file multiplies small matrices inside a kernel. cuBLAS has no call for a batch of products
// whose sizes differ and are stored on the device, as those of packed sentences are.

#pragma once

#include "kernels/cuda/launch.cuh"

namespace fermata::kernels::cuda {

/// A block works on a band of this many rows. Each warp handles a few of the rows, and each lane
/// handles every 32nd column.
inline constexpr int kBand = kLanes;
inline constexpr int kRowsPerWarp = kBand / kWarps;

/// The operands' tiles, in shared memory. Padding spreads a column over the memory banks. `a` is
/// padded by four to keep its rows aligned, because a thread reads four of its elements at a time.
struct alignas(16) Tiles {
  float a[kBand][kBand + 4];
  float b[kBand][kBand + 1];
};

/// One sentence's part of a row-major matrix, which is small enough for an int to index.
struct MatrixView {
  float* data;
  int stride;

  FERMATA_DEVICE float& operator()(int row, int col) const { return data[row * stride + col]; }
};

/// The indices from `first` up to the end of a tile or to `end`, whichever comes first.
struct Range {
  int first;
  int end;
};

/// Calls `body(row)` for the warp's rows of the band.
template <class Body>
FERMATA_DEVICE void forRowsOfWarp(Range band, Body body) {
  const int first = band.first + warp() * kRowsPerWarp;
  for (int row = first; row < first + kRowsPerWarp && row < band.end; ++row) body(row);
}

/// Fills a tile from `source` or its transpose, with zeros past the ends. In both cases, adjacent
/// lanes read adjacent elements of a row of `source`.
template <bool kTranspose, class Tile>
FERMATA_DEVICE void loadTile(Tile& tile, MatrixView source, Range rows, Range cols) {
  const Range down = kTranspose ? cols : rows;
  const Range across = kTranspose ? rows : cols;
#pragma unroll
  for (int r = 0; r < kRowsPerWarp; ++r) {
    const int i = warp() * kRowsPerWarp + r;
    const int row = down.first + i;
    const int col = across.first + lane();
    const float value = row < down.end && col < across.end ? source(row, col) : 0.0F;
    (kTranspose ? tile[lane()][i] : tile[i][lane()]) = value;
  }
}

enum class Transpose { Neither, A, B };

/// Sets a band of c to `scale` × a × b. The whole block must call it. It sees what the block wrote
/// earlier, and no thread returns before the whole block has read a and b. Each element of c is
/// written by the thread that owns its row and column.
template <Transpose kTranspose>
FERMATA_DEVICE void multiply(Tiles& tiles, Range band, int cols, int depth, float scale,
                             MatrixView a, MatrixView b, MatrixView c) {
  const int ownRow = warp() * kRowsPerWarp;
  for (int firstCol = 0; firstCol < cols; firstCol += kBand) {
    float sums[kRowsPerWarp] = {};
    for (int done = 0; done < depth; done += kBand) {
      __syncthreads();  // Wait until no warp is still reading the tiles.
      loadTile<kTranspose == Transpose::A>(tiles.a, a, band, {done, depth});
      loadTile<kTranspose == Transpose::B>(tiles.b, b, {done, depth}, {firstCol, cols});
      __syncthreads();
      if (band.first + ownRow >= band.end) continue;
#pragma unroll 8  // More unrolling would spill registers.
      for (int k = 0; k < kBand; ++k) {
        const float factor = tiles.b[k][lane()];
#pragma unroll
        for (int r = 0; r < kRowsPerWarp; ++r) sums[r] += tiles.a[ownRow + r][k] * factor;
      }
    }
#pragma unroll
    for (int r = 0; r < kRowsPerWarp; ++r) {
      const int row = band.first + ownRow + r;
      if (row < band.end && firstCol + lane() < cols) c(row, firstCol + lane()) = scale * sums[r];
    }
  }
}

}  // namespace fermata::kernels::cuda
