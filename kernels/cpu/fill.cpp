// This file fills memory with zeros or with uniform random numbers.

#include <algorithm>

#include "kernels/cpu/cpu_operations.hpp"

namespace fermata::kernels::cpu {

void run(ThreadPool& pool, const Zero& op) {
  auto* bytes = static_cast<std::byte*>(op.data);
  pool.forPieces(op.bytes, ThreadPool::kPieceElements * sizeof(float),
                 [&](auto begin, auto end) { std::fill(bytes + begin, bytes + end, std::byte{}); });
}

void run(ThreadPool& pool, const FillUniform& op) {
  pool.forElements(op.out.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i)
      op.out.floats()[i] = op.limit * randomSigned(op.stream, i);
  });
}

}  // namespace fermata::kernels::cpu
