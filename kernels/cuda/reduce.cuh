// These functions reduce values over a warp or a block. All threads of the warp or block must call
// them, and all get the same result.

#pragma once

#include <cstdint>

#include "kernels/cuda/launch.cuh"

namespace fermata::kernels::cuda {

struct Plus {
  template <class T>
  FERMATA_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  FERMATA_DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
  FERMATA_DEVICE std::uint64_t operator()(std::uint64_t a, std::uint64_t b) const {
    return a > b ? a : b;
  }
};

/// Reduces over the whole warp, or over each group of `kGroup` adjacent lanes.
template <int kGroup = kLanes, class T, class Combine = Plus>
FERMATA_DEVICE T warpReduce(T value, Combine combine = {}) {
#pragma unroll
  for (int distance = kGroup / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

/// `shared` must be shared memory that the kernel uses for nothing else, which saves a barrier.
template <class T, class Combine = Plus>
FERMATA_DEVICE T blockReduce(T (&shared)[kWarps], T value, Combine combine = {}) {
  value = warpReduce(value, combine);
  if (lane() == 0) shared[warp()] = value;
  __syncthreads();
  value = shared[0];
#pragma unroll
  for (int other = 1; other < kWarps; ++other) value = combine(value, shared[other]);
  return value;
}

/// Returns the sum of `term(0)` to `term(size - 1)`, computed by one warp.
template <class Term>
FERMATA_DEVICE float sumByWarp(int size, Term term) {
  float sum = 0;
  for (int i = lane(); i < size; i += kLanes) sum += term(i);
  return warpReduce(sum);
}

}  // namespace fermata::kernels::cuda
