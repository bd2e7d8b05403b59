#include <algorithm>

#include "kernels/cpu/run.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void addScaled(float scale, const float* from, float* to, int size) {
#pragma omp simd
  for (int i = 0; i < size; ++i) to[i] += scale * from[i];
}

}  // namespace

void run(Team& team, const Embed& op) {
  team.forRows(op.out.rows, op.out.cols, [&](int r) {
    std::copy_n(op.signals.row(op.positions[r]), op.out.cols, op.out.row(r));
    if (op.tokens[r] == kNoToken) return;
    addScaled(op.scale, op.table.row(op.tokens[r]), op.out.row(r), op.out.cols);
  });
}

void run(Team& team, const EmbedBackward& op) {
  // A token may occur in many rows. Each piece owns some columns and takes the rows in order, which
  // needs no atomics and fixes the order of each sum.
  team.forColumns(op.dOut.cols, [&](int begin, int end) {
    for (int r = 0; r < op.dOut.rows; ++r) {
      if (op.tokens[r] == kNoToken) continue;
      addScaled(op.scale, op.dOut.row(r) + begin, op.dTable.row(op.tokens[r]) + begin, end - begin);
    }
  });
}

}  // namespace fermata::kernels::cpu
