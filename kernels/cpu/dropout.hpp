#pragma once

#include <cstddef>

#include "kernels/random.hpp"

namespace fermata::kernels::cpu {

/// out[i] = in[i] × dropout.factorAt(first + i), for each i below `size`. `out` may be `in`.
void applyDropout(const Dropout& dropout, std::size_t first, std::size_t size, const float* in,
                  float* out);

}  // namespace fermata::kernels::cpu
