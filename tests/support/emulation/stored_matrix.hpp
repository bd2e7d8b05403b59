// This file describes the matrices that the emulated cuBLAS and cuBLASLt are given.

#pragma once

#include <cblas.h>
#include <library_types.h>

#include <algorithm>
#include <vector>

#include "support/emulation/bfloat16.hpp"
#include "support/emulation/device_memory.hpp"

namespace fermata::emulation {

/// An operand of cuBLAS or cuBLASLt: a column-major matrix, as it is stored.
struct StoredMatrix {
  const void* data;
  cudaDataType type;
  int rows, cols, leading;
  bool transposed = false;

  int rowsAsUsed() const { return transposed ? cols : rows; }
  int colsAsUsed() const { return transposed ? rows : cols; }
  bool isValid() const { return rows >= 0 && cols >= 0 && leading >= std::max(1, rows); }
  std::size_t elementBytes() const { return type == CUDA_R_32F ? 4 : 2; }
  std::size_t size() const {
    return rows == 0 || cols == 0 ? 0 : static_cast<std::size_t>(cols - 1) * leading + rows;
  }
  bool isOnDevice() const {
    return size() == 0 || holds(Space::Device, data, size() * elementBytes());
  }
  CBLAS_TRANSPOSE blasForm() const { return transposed ? CblasTrans : CblasNoTrans; }

  /// Returns a float32 copy with the same leading dimension.
  std::vector<float> values() const {
    const auto* floats = static_cast<const float*>(data);
    if (type == CUDA_R_32F) return {floats, floats + size()};
    const auto* halves = static_cast<const std::uint16_t*>(data);
    std::vector<float> copy(size());
    std::transform(halves, halves + size(), copy.begin(), fromBfloat16);
    return copy;
  }
};

}  // namespace fermata::emulation
