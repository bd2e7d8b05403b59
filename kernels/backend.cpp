#include "kernels/backend.hpp"

#include <algorithm>

namespace fermata::kernels {

ChunkVisitor copyingTo(std::span<std::byte> to) {
  return [next = to.begin()](std::span<const std::byte> chunk) mutable {
    next = std::copy(chunk.begin(), chunk.end(), next);
  };
}

void Backend::addOnHost(std::span<float> sum, std::span<const float> addend) {
  std::ranges::transform(sum, addend, sum.begin(), std::plus<>());
}

void Backend::download(const void* from, std::span<std::byte> to) {
  read(from, to.size(), copyingTo(to));
}

}  // namespace fermata::kernels
