#include <algorithm>
#include <bit>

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
  // A token may occur in many rows. Each piece owns some tokens and takes the rows in order, which
  // needs no atomics and fixes the order of each sum, however many pieces there are.
  const int pieces = static_cast<int>(std::bit_ceil(static_cast<unsigned>(team.threads())));
  team.forPieces(pieces, 1, [&](int piece, int /*end*/) {
    for (int r = 0; r < op.dOut.rows; ++r) {
      if (op.tokens[r] == kNoToken || (op.tokens[r] & (pieces - 1)) != piece) continue;
      if (team.stop().stopRequested()) return;
      addScaled(op.scale, op.dOut.row(r), op.dTable.row(op.tokens[r]), op.dOut.cols);
    }
  });
}

}  // namespace fermata::kernels::cpu
