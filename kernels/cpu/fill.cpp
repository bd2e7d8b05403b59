#include <algorithm>

#include "kernels/cpu/run.hpp"

namespace fermata::kernels::cpu {

void run(Team& team, const Zero& op) {
  team.forElements(op.size, [&](std::size_t begin, std::size_t end) {
    std::fill(op.data + begin, op.data + end, 0.0F);
  });
}

void run(Team& team, const FillUniform& op) {
  team.forElements(op.out.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i)
      op.out.data[i] = op.limit * randomSigned(op.stream, i);
  });
}

}  // namespace fermata::kernels::cpu
