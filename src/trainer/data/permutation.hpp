#pragma once

#include <cstdint>

#include "kernels/random.hpp"

namespace fermata::trainer {

/// Element `index` of a random ordering of [0, size), computed without any of the others. So a
/// shuffle takes no time or memory up front, and a resume can start in the middle of one.
std::uint64_t permuted(const kernels::RandomStream& stream, std::uint64_t size,
                       std::uint64_t index);

}  // namespace fermata::trainer
