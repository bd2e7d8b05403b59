// This file maps threads to a matrix for element-wise kernels. A block handles a patch that is
// `kWarpColumns` wide. A thread stays in its eight columns, so it loads their bias once and can
// compute their column sums.

#pragma once

#include <algorithm>

#include "kernels/cuda/eight.cuh"

namespace fermata::kernels::cuda {

/// The number of rows that a thread loads before it uses the first.
inline constexpr int kRowsAtOnce = 4;

template <int kPatchRounds>
struct Patch {
  static constexpr int kRows = kPatchRounds * kRowsAtOnce * kWarps;

  static LaunchShape shapeFor(const Matrix& matrix) {
    return {dim3(divideUp(matrix.cols, kWarpColumns), divideUp(matrix.rows, kRows))};
  }
  /// Calls `use(first, count)` for each range of rows that one grid can cover.
  template <class Use>
  static void forGrids(int rows, Use use) {
    constexpr int kGridRows = kMaxGridYZ * kRows;
    for (int first = 0; first < rows; first += kGridRows)
      use(first, std::min(kGridRows, rows - first));
  }
  static FERMATA_DEVICE int firstColumn() { return static_cast<int>(blockIdx.x) * kWarpColumns; }
  static FERMATA_DEVICE int column() { return firstColumn() + 8 * lane(); }
  /// Which patch this block has, counted from the top of the matrix.
  static FERMATA_DEVICE int part() { return static_cast<int>(blockIdx.y); }

  /// Calls use(row, fetch(row)) for each of the thread's rows.
  template <class Fetch, class Use>
  static FERMATA_DEVICE void forRows(int rows, Fetch fetch, Use use) {
#pragma unroll 1
    for (int round = 0; round < kPatchRounds; ++round) {
      const int first = part() * kRows + (round * kWarps + warp()) * kRowsAtOnce;
      decltype(fetch(0)) fetched[kRowsAtOnce];
#pragma unroll
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (first + r < rows) fetched[r] = fetch(first + r);
      }
#pragma unroll
      for (int r = 0; r < kRowsAtOnce; ++r) {
        if (first + r < rows) use(first + r, fetched[r]);
      }
    }
  }
};

/// The patch for kernels that only compute column sums.
using SummingPatch = Patch<4>;

}  // namespace fermata::kernels::cuda
