// These device functions apply dropout. Masks are never stored: the backward pass generates them
// again.

#pragma once

#include "kernels/cuda/eight.cuh"
#include "kernels/random.hpp"

namespace fermata::kernels::cuda {

/// Works like `randomBlock`, and returns the draws of the eight elements from 8 × `block` on.
/// Philox4x32-10 is written out here, because Random123's version makes some kernels use a third
/// more registers.
FERMATA_DEVICE uint4 drawBlock(const Dropout& dropout, std::uint64_t block) {
  static_assert(static_cast<int>(Purpose::Dropout) == 0);
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const auto high = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32); };
  const RandomStream& stream = dropout.stream;
  uint4 c{low(block), high(block), stream.site << 2, stream.time};
#pragma unroll
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{PHILOX_M4x32_0} * c.x;
    const std::uint64_t second = std::uint64_t{PHILOX_M4x32_1} * c.z;
    c = {high(second) ^ c.y ^ (low(stream.seed) + round * PHILOX_W32_0), low(second),
         high(first) ^ c.w ^ (high(stream.seed) + round * PHILOX_W32_1), low(first)};
  }
  return c;
}

/// `i` must be known at compile time, or the draws can't stay in registers.
FERMATA_DEVICE bool isKept(const Dropout& dropout, const uint4& draws, int i) {
  const std::uint32_t words[4] = {draws.x, draws.y, draws.z, draws.w};
  return (i % 2 == 0 ? words[i / 2] & 0xFFFF : words[i / 2] >> 16) >= dropout.threshold;
}

/// Returns a mask whose bit i says whether the operation's element `first` + i is kept, for i below
/// `kCount`. `first` may be anywhere in a block of draws.
template <int kCount>
FERMATA_DEVICE std::uint32_t keptBits(const Dropout& dropout, std::uint64_t first) {
  const std::uint64_t element = dropout.firstElement + first;
  std::uint32_t bits = 0;
#pragma unroll
  for (int block = 0; block <= kCount / 8; ++block) {
    const uint4 draws = drawBlock(dropout, element / 8 + block);
#pragma unroll
    for (int i = 0; i < 8; ++i) bits |= std::uint32_t{isKept(dropout, draws, i)} << (8 * block + i);
  }
  return bits >> (element % 8);
}

/// Applies dropout to the eight elements at (`row`, `col`) of a matrix with `cols` columns.
template <class T>
FERMATA_DEVICE Vec8 dropped(const Dropout& dropout, int row, int col, int cols, Vec8 x) {
  if (!dropout.active()) return x;
  const std::uint64_t element = dropout.firstElement + static_cast<std::uint64_t>(row) * cols + col;
  if (kRagged<T> && element % 8 != 0) {
    const std::uint32_t kept = keptBits<8>(dropout, element - dropout.firstElement);
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] *= (kept >> i & 1) != 0 ? dropout.gain() : 0.0F;
    return x;
  }
  const uint4 draws = drawBlock(dropout, element / 8);
  const float gain = dropout.gain();
#pragma unroll
  for (int i = 0; i < 8; ++i) x[i] *= isKept(dropout, draws, i) ? gain : 0.0F;
  return x;
}

}  // namespace fermata::kernels::cuda
