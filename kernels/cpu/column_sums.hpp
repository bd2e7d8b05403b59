// These helpers sum the columns of a matrix in parallel, in an order that doesn't depend on the
// number of threads. The gradients of biases and norms are such sums.

#pragma once

#include <algorithm>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/matrix.hpp"

namespace fermata::kernels::cpu {

/// Computes sums[c] += in[r][c] for each row r in order, and each column c from `begin` to `end`.
void addColumns(const Matrix& in, int begin, int end, float* sums);

/// Sums `width` columns over groups of rows, so that each thread reads whole rows.
/// `body(begin, end, partial)` must add one group's rows to `partial`. The result has one row for
/// each group, and is stored in the thread pool's scratch memory.
template <class Body>
Matrix sumGroupsOfRows(ThreadPool& pool, int rows, int width, const Body& body) {
  constexpr int kMaxGroups = 128;
  const int step = std::max(16, (rows + kMaxGroups - 1) / kMaxGroups);
  // Reserve space for the largest possible number of groups, so that a smaller batch never needs
  // more scratch memory than a larger one did.
  const std::size_t room = std::min(kMaxGroups, (rows + 15) / 16);
  const Matrix partials{pool.scratch(room * width), (rows + step - 1) / step, width};
  pool.forPieces(rows, step, [&](int begin, int end) {
    float* partial = partials.row(begin / step);
    std::fill_n(partial, width, 0.0F);
    body(begin, end, partial);
  });
  return partials;
}

}  // namespace fermata::kernels::cpu
