#pragma once

#include <cstddef>

// Copies of parts of matrices, in the layouts that stay in a cache while they are multiplied.
namespace fermata::kernels::cpu {

inline constexpr int kLine = 16;  ///< Floats in a cache line.

struct Source {
  const float* data;
  std::ptrdiff_t stride;
  int rows, cols;
};

/// to[r × stride + c] = from[r][c]
void copyRows(const Source& from, float* to, std::ptrdiff_t stride);

/// to[c × stride + r] = from[r][c]
void copyTransposed(const Source& from, float* to, std::ptrdiff_t stride);

/// Cuts `from` into dense strips of `width` columns, which start `step` floats apart in `to`. The
/// width is 12, 32 or 64. The rest of the last strip is left as it was.
void copyStrips(const Source& from, int width, float* to, std::ptrdiff_t step);

}  // namespace fermata::kernels::cpu
