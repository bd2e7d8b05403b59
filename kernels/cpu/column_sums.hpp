#pragma once

#include <algorithm>

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/operations.hpp"

namespace fermata::kernels::cpu {

/// sums[c] += in[r][c], for each row in order, and each c from `begin` to `end`.
void addColumns(const Matrix& in, int begin, int end, float* sums);

/// Sums `width` terms over rows. `body(begin, end, partial)` adds those of a group of rows to
/// `partial`, so each thread reads whole rows. Returns a row for each group, in the team's scratch.
template <class Body>
Matrix sumGroupsOfRows(ThreadPool& pool, int rows, int width, const Body& body) {
  constexpr int kMostGroups = 128;
  const int step = std::max(16, (rows + kMostGroups - 1) / kMostGroups);
  // Room for the most groups, so that a smaller batch never needs more than a larger one did.
  const std::size_t room = std::min(kMostGroups, (rows + 15) / 16);
  const Matrix partials{pool.scratch(room * width), (rows + step - 1) / step, width};
  pool.forPieces(rows, step, [&](int begin, int end) {
    float* partial = partials.row(begin / step);
    std::fill_n(partial, width, 0.0F);
    body(begin, end, partial);
  });
  return partials;
}

}  // namespace fermata::kernels::cpu
