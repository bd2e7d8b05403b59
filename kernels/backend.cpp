#include "kernels/backend.hpp"

#include <algorithm>

namespace fermata::kernels {

void Backend::download(const void* from, std::span<std::byte> to) {
  read(from, to.size(), [&to](std::span<const std::byte> chunk) {
    std::copy(chunk.begin(), chunk.end(), to.begin());
    to = to.subspan(chunk.size());
  });
}

}  // namespace fermata::kernels
