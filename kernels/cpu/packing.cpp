// This file copies and transposes parts of matrices with vector instructions.

#include "kernels/cpu/packing.hpp"

#include <cstring>

#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

constexpr int kSide = 8;
using Eight = float __attribute__((vector_size(kSide * sizeof(float))));

/// Copies a few floats inline, because so short a copy isn't worth a call of `memcpy`.
FERMATA_ELEMENT void copyRun(const float* from, int size, float* to) {
  int i = 0;
  for (Eight eight; i + kSide <= size; i += kSide) {
    std::memcpy(&eight, from + i, sizeof eight);
    asm("" : "+m"(*to));  // Stops the compiler from turning this loop into `memcpy`.
    std::memcpy(to + i, &eight, sizeof eight);
  }
  if (i + 4 <= size) {
    std::memcpy(to + i, from + i, 4 * sizeof(float));
    i += 4;
  }
  for (const int last = i + 3; i < last && i < size; ++i) to[i] = from[i];
}

/// Selects lanes from two vectors. Lanes 0 to 7 are in `a`, and lanes 8 to 15 are in `b`.
template <int... Lanes>
FERMATA_ELEMENT void pick(const Eight& a, const Eight& b, Eight& picked) {
#ifdef __clang__
  picked = __builtin_shufflevector(a, b, Lanes...);
#else
  using Indices = int __attribute__((vector_size(sizeof(Eight))));
  picked = __builtin_shuffle(a, b, Indices{Lanes...});
#endif
}

/// Transposes 8 × 8 floats. Three rounds interleave the rows in groups of one, two and four.
FERMATA_ELEMENT void transposeSquare(const float* from, std::ptrdiff_t fromStride, float* to,
                                     std::ptrdiff_t toStride) {
  Eight x[kSide];  // NOLINT(*-avoid-c-arrays): a template would drop the vector attribute.
  Eight y[kSide];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) std::memcpy(&x[i], from + i * fromStride, sizeof(Eight));
#pragma GCC unroll 4
  for (int i = 0; i < kSide; i += 2) {
    pick<0, 8, 1, 9, 4, 12, 5, 13>(x[i], x[i + 1], y[i]);
    pick<2, 10, 3, 11, 6, 14, 7, 15>(x[i], x[i + 1], y[i + 1]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kSide; i += 2) {
    const int first = i / 4 * 4 + i % 4 / 2;
    pick<0, 1, 8, 9, 4, 5, 12, 13>(y[first], y[first + 2], x[i]);
    pick<2, 3, 10, 11, 6, 7, 14, 15>(y[first], y[first + 2], x[i + 1]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    pick<0, 1, 2, 3, 8, 9, 10, 11>(x[i], x[i + 4], y[i]);
    pick<4, 5, 6, 7, 12, 13, 14, 15>(x[i], x[i + 4], y[i + 4]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) std::memcpy(to + i * toStride, &y[i], sizeof(Eight));
}

FERMATA_ELEMENT void prefetchSquare(const float* from, std::ptrdiff_t stride) {
  for (int i = 0; i < kSide; ++i) __builtin_prefetch(from + i * stride, 0, 2);
}

template <int Width>
FERMATA_ELEMENT void copyStripsOf(Source from, float* to, std::ptrdiff_t step) {
  constexpr int kAhead = 6;  // The hardware prefetcher misses the jump to the next row.
  for (int r = 0; r < from.rows; ++r, from.data += from.stride, to += Width) {
    if (r + kAhead < from.rows) {
      for (int c = 0; c < from.cols; c += 16)
        __builtin_prefetch(from.data + kAhead * from.stride + c);
    }
    float* strip = to;
    int c = 0;
    for (; c + Width <= from.cols; c += Width, strip += step) copyRun(from.data + c, Width, strip);
    if (c < from.cols) copyRun(from.data + c, from.cols - c, strip);
  }
}

FERMATA_VECTORISED void rowsTo(Source from, float* to, std::ptrdiff_t stride) {
  for (int r = 0; r < from.rows; ++r)
    copyRun(from.data + r * from.stride, from.cols, to + r * stride);
}

FERMATA_VECTORISED void transposeTo(Source from, float* to, std::ptrdiff_t stride) {
  const auto oneByOne = [&](int r, int firstCol) {
    for (int c = firstCol; c < from.cols; ++c) to[c * stride + r] = from.data[r * from.stride + c];
  };
  // An incomplete square at the edge is handled as a whole one that overlaps the previous square.
  // That needs at least one whole square.
  if (from.rows < kSide || from.cols < kSide) {
    for (int r = 0; r < from.rows; ++r) oneByOne(r, 0);
    return;
  }
  for (int nextRow = 0; nextRow < from.rows; nextRow += kSide) {
    const int r = nextRow + kSide <= from.rows ? nextRow : from.rows - kSide;
    for (int nextCol = 0; nextCol < from.cols; nextCol += kSide) {
      const int c = nextCol + kSide <= from.cols ? nextCol : from.cols - kSide;
      if (c % 16 == 0 && r + 2 * kSide <= from.rows) {
        prefetchSquare(from.data + (r + kSide) * from.stride + c, from.stride);
      }
      transposeSquare(from.data + r * from.stride + c, from.stride, to + c * stride + r, stride);
    }
  }
}

FERMATA_VECTORISED void stripsTo(Source from, int width, float* to, std::ptrdiff_t step) {
  switch (width) {
    case 12: return copyStripsOf<12>(from, to, step);
    case 32: return copyStripsOf<32>(from, to, step);
    default: return copyStripsOf<64>(from, to, step);
  }
}

}  // namespace

void copyRows(const Source& from, float* to, std::ptrdiff_t stride) { rowsTo(from, to, stride); }

void copyTransposed(const Source& from, float* to, std::ptrdiff_t stride) {
  transposeTo(from, to, stride);
}

void copyStrips(const Source& from, int width, float* to, std::ptrdiff_t step) {
  stripsTo(from, width, to, step);
}

}  // namespace fermata::kernels::cpu
