#pragma once

#include <cstddef>

#include "kernels/operations.hpp"

namespace fermata::kernels::cpu {

/// out[i] = in[i] × dropout.factorAt(first + i), for each i below `size`. `out` may be `in`.
void applyDropout(const Dropout& dropout, std::size_t first, std::size_t size, const float* in,
                  float* out);

/// The same for the rows of two matrices from `begin` to `end`.
void dropRows(const Dropout& dropout, const Matrix& in, const Matrix& out, int begin, int end);

/// Does the operation for the rows from `begin` to `end`.
void dropAndAddRows(const DropAndAdd& op, int begin, int end);

}  // namespace fermata::kernels::cpu
