// These are the steps of a numerically stable softmax, which attention, search and the loss share.

#pragma once

#include "kernels/cpu/simd.hpp"
#include "kernels/element.hpp"

namespace fermata::kernels::cpu {

struct SoftmaxSums {
  float largest;
  float total;
};

/// Returns the largest element. `size` must be at least 1, here and in `exponentiate`.
FERMATA_ELEMENT float largestOf(const float* x, std::size_t size) {
  return reduce(
      size, x[0], [=](std::size_t i) { return x[i]; },
      [](float a, float b) { return a > b ? a : b; });
}

/// Replaces x by e^(x − largest), which is its softmax times `total`.
FERMATA_ELEMENT SoftmaxSums exponentiate(float* x, std::size_t size) {
  const float largest = largestOf(x, size);
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) x[i] = exponential(x[i] - largest);
  return {largest, sum(x, size)};
}

}  // namespace fermata::kernels::cpu
