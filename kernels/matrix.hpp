// This file defines the matrix view through which operations see a back end's memory.

#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/portable.hpp"

namespace fermata::kernels {

/// The high half of a float32: the same range, with 8 bits of precision.
struct Bfloat16 {
  std::uint16_t bits;
};

enum class Type { Float32, Bfloat16 };

FERMATA_ELEMENT std::size_t sizeOf(Type type) {
  return type == Type::Float32 ? sizeof(float) : sizeof(Bfloat16);
}

/// A view of a row-major matrix. It doesn't own its memory. A matrix is "null" if `data` is null.
struct Matrix {
  void* data = nullptr;
  int rows = 0;
  int cols = 0;
  int stride = cols;  ///< Elements from the start of one row to the start of the next.
  Type type = Type::Float32;

  FERMATA_ELEMENT std::size_t size() const { return static_cast<std::size_t>(rows) * cols; }
  std::size_t bytes() const { return size() * sizeOf(type); }

  /// Returns the address of an element. `T` must match the matrix's type.
  template <class T>
  FERMATA_ELEMENT T* at(int row, int col) const {
    return static_cast<T*>(data) + static_cast<std::size_t>(row) * stride + col;
  }
  /// `floats` and `row` are only for float32 matrices.
  FERMATA_ELEMENT float* floats() const { return static_cast<float*>(data); }
  FERMATA_ELEMENT float* row(int index) const { return at<float>(index, 0); }

  Matrix rowRange(int first, int count) const {
    return {offsetBy(static_cast<std::size_t>(first) * stride), count, cols, stride, type};
  }
  Matrix columnRange(int first, int count) const {
    return {offsetBy(first), rows, count, stride, type};
  }

  void* offsetBy(std::size_t elements) const {
    return static_cast<std::byte*>(data) + elements * sizeOf(type);
  }
};

template <class T>
constexpr T roundUpTo(T size, int multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

}  // namespace fermata::kernels
