#include "trainer/data/permutation.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace fermata::trainer {

// A Feistel network permutes the numbers that have a given even number of bits. Applying it again
// until the result is below `size` (cycle walking) gives a permutation of [0, size).
std::uint64_t permuted(const kernels::RandomStream& stream, std::uint64_t size,
                       std::uint64_t index) {
  constexpr std::uint64_t kFeistelRounds = 6;
  // With fewer bits, six rounds make some orders likelier than others.
  constexpr int kFewestBits = 3;
  const int halfBits = std::max(kFewestBits, (static_cast<int>(std::bit_width(size - 1)) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << halfBits) - 1;
  do {
    std::uint64_t left = index >> halfBits;
    std::uint64_t right = index & mask;
    for (std::uint64_t round = 0; round < kFeistelRounds; ++round) {
      const std::uint64_t noise = kernels::randomBlock(stream, (round << 32) | right).v[0];
      left = std::exchange(right, (left + noise) & mask);
    }
    index = (left << halfBits) | right;
  } while (index >= size);
  return index;
}

}  // namespace fermata::trainer
