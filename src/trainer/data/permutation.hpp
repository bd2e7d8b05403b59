// This file computes random permutations one element at a time.

#pragma once

#include <cstdint>

#include "kernels/random.hpp"

namespace fermata::trainer {

/// Returns element `index` of a random ordering of [0, size), without computing the others. A
/// shuffle therefore needs no time or memory in advance, and a run can resume in the middle of one.
std::uint64_t permuted(const kernels::RandomStream& stream, std::uint64_t size,
                       std::uint64_t index);

/// The random numbers of one shuffle. `site` is the number of the window or pool in its epoch.
inline kernels::RandomStream shuffleOf(kernels::Purpose purpose, std::uint64_t seed,
                                       std::uint64_t site, std::uint64_t epoch) {
  return {seed, purpose, static_cast<std::uint32_t>(site), static_cast<std::uint32_t>(epoch)};
}

}  // namespace fermata::trainer
