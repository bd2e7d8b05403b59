// These functions pack parts of matrices into layouts that stay in a cache during a product.

#pragma once

#include <cstddef>

namespace fermata::kernels::cpu {

inline constexpr int kLine = 16;  ///< The number of floats in a cache line.

struct Source {
  const float* data;
  std::ptrdiff_t stride;
  int rows, cols;
};

/// Copies to[r × stride + c] = from[r][c].
void copyRows(const Source& from, float* to, std::ptrdiff_t stride);

/// Copies to[c × stride + r] = from[r][c].
void copyTransposed(const Source& from, float* to, std::ptrdiff_t stride);

/// Splits `from` into dense strips of `width` columns, which start `step` floats apart in `to`. The
/// width must be 12, 32 or 64. The unused part of the last strip is left unchanged.
void copyStrips(const Source& from, int width, float* to, std::ptrdiff_t step);

}  // namespace fermata::kernels::cpu
