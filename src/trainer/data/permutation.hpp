// This file computes random permutations one element at a time.

#pragma once

#include <cstdint>

#include "kernels/random.hpp"

namespace fermata::trainer {

/// Returns element `index` of a random ordering of [0, size), without computing the others. A
/// shuffle therefore needs no time or memory in advance, and a run can resume in the middle of one.
std::uint64_t permuted(const kernels::RandomStream& stream, std::uint64_t size,
                       std::uint64_t index);

}  // namespace fermata::trainer
