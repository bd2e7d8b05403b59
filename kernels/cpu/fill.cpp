#include <algorithm>

#include "kernels/cpu/run.hpp"

namespace fermata::kernels::cpu {

void run(Team& team, const Zero& op) {
  auto* bytes = static_cast<std::byte*>(op.data);
  team.forPieces(op.bytes, Team::kPieceElements * sizeof(float),
                 [&](auto begin, auto end) { std::fill(bytes + begin, bytes + end, std::byte{}); });
}

void run(Team& team, const FillUniform& op) {
  team.forElements(op.out.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i)
      op.out.floats()[i] = op.limit * randomSigned(op.stream, i);
  });
}

}  // namespace fermata::kernels::cpu
