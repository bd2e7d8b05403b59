// These functions apply dropout on the calling thread, for kernels that fuse it with other work.

#pragma once

#include <cstddef>

#include "kernels/operations.hpp"

namespace fermata::kernels::cpu {

/// Computes out[i] = in[i] × dropout.factorAt(first + i) for i below `size`. `out` may be `in`.
void applyDropout(const Dropout& dropout, std::size_t first, std::size_t size, const float* in,
                  float* out);

/// Applies dropout to the rows of `in` from `begin` to `end`, and writes them to `out`.
void dropRows(const Dropout& dropout, const Matrix& in, const Matrix& out, int begin, int end);

/// Runs `op` on the rows from `begin` to `end` only.
void dropAndAddRows(const DropAndAdd& op, int begin, int end);

}  // namespace fermata::kernels::cpu
