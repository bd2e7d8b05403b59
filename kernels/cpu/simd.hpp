// These helpers vectorise CPU loops, and give the same bits at every vector width.

#pragma once

#include <array>
#include <cstddef>

#include "kernels/portable.hpp"

/// Compiles a function once for each vector width, and picks one version when the program starts.
/// All versions give the same bits, because fused multiply-add is off and sums use fixed lanes.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define FERMATA_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define FERMATA_VECTORISED
#endif

namespace fermata::kernels::cpu {

/// Combines `term(0)` to `term(size - 1)` in an order that depends only on `size`. The terms go
/// into sixteen interleaved lanes, which are then combined pairwise.
template <class Term, class Combine>
FERMATA_ELEMENT float reduce(std::size_t size, float identity, Term term, Combine combine) {
  constexpr std::size_t kSumLanes = 16;
  std::array<float, kSumLanes> lanes;
  lanes.fill(identity);
  std::size_t done = 0;
  for (; done + kSumLanes <= size; done += kSumLanes) {
#pragma omp simd
    for (std::size_t i = 0; i < kSumLanes; ++i) lanes[i] = combine(lanes[i], term(done + i));
  }
  for (std::size_t i = 0; done + i < size; ++i) lanes[i] = combine(lanes[i], term(done + i));
  for (std::size_t half = kSumLanes / 2; half > 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) lanes[i] = combine(lanes[i], lanes[i + half]);
  }
  return lanes[0];
}

template <class Term>
FERMATA_ELEMENT float sumOf(std::size_t size, Term term) {
  return reduce(size, 0.0F, term, [](float a, float b) { return a + b; });
}

FERMATA_ELEMENT float sum(const float* x, std::size_t size) {
  return sumOf(size, [=](std::size_t i) { return x[i]; });
}

FERMATA_ELEMENT float dot(const float* x, const float* y, std::size_t size) {
  return sumOf(size, [=](std::size_t i) { return x[i] * y[i]; });
}

}  // namespace fermata::kernels::cpu
