// These types describe a matrix product on the CPU, and split it into smaller products.

#pragma once

#include <cstddef>

namespace fermata::kernels::cpu {

/// A part of a row-major matrix, or of its transpose.
struct Operand {
  const float* data;
  std::ptrdiff_t stride;
  bool transposed = false;

  bool operator==(const Operand&) const = default;

  /// Returns the part that starts at `row` and `col`, which are counted after transposing.
  Operand from(int row, int col) const {
    return {data + (transposed ? col * stride + row : row * stride + col), stride, transposed};
  }
};

struct Extent {
  int rows, cols, depth;
};

/// c[rows, cols] = a[rows, depth] × b[depth, cols], plus `bias` in each row, or plus what c held.
struct Product {
  Extent size;
  Operand a, b;
  float* c;
  std::ptrdiff_t cStride;
  bool accumulate = false;
  const float* bias = nullptr;

  /// Returns the part that starts at `start` and is at most as large as `most`. Parts that write
  /// the same element must be computed in order of increasing depth.
  Product part(const Extent& start, const Extent& most) const {
    const auto fit = [](int wanted, int left) { return wanted < left ? wanted : left; };
    return {{fit(most.rows, size.rows - start.rows), fit(most.cols, size.cols - start.cols),
             fit(most.depth, size.depth - start.depth)},
            a.from(start.rows, start.depth),
            b.from(start.depth, start.cols),
            c + start.rows * cStride + start.cols,
            cStride,
            accumulate || start.depth > 0,
            bias != nullptr && start.depth == 0 ? bias + start.cols : nullptr};
  }
};

constexpr int divideUp(int a, int b) { return (a + b - 1) / b; }
constexpr int roundUp(int a, int b) { return divideUp(a, b) * b; }

/// Returns the length that splits `whole` into nearly equal parts. The length is a multiple of
/// `unit`, and at most `most` if that is a multiple too.
constexpr int evenPart(int whole, int most, int unit) {
  return roundUp(divideUp(whole, divideUp(whole, most)), unit);
}

}  // namespace fermata::kernels::cpu
