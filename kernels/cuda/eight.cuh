// This file gives kernels vectorised loads and stores. A thread works on eight adjacent elements,
// which are one 16-byte access in bfloat16, and one block of Philox random bits. A kernel's `T` is
// the type of its activations.

#pragma once

#include "kernels/cuda/instructions.cuh"

namespace fermata::kernels::cuda {

/// The number of columns that a warp covers at once.
inline constexpr int kWarpColumns = 8 * kLanes;

/// Float32 matrices may have any size. Their rows may therefore be unaligned, and may end in the
/// middle of a thread's eight elements.
template <class T>
inline constexpr bool kRagged = std::is_same_v<T, float>;

struct Vec8 {
  float values[8] = {};

  FERMATA_DEVICE float& operator[](int i) { return values[i]; }
  FERMATA_DEVICE float operator[](int i) const { return values[i]; }
  FERMATA_DEVICE Vec8& operator+=(const Vec8& other) {
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] += other[i];
    return *this;
  }
};

/// Eight elements in the form that they have in memory.
template <class T>
using Packed = std::conditional_t<std::is_same_v<T, float>, Vec8, uint4>;

FERMATA_DEVICE float lowOf(std::uint32_t pair) { return __uint_as_float(pair << 16); }
FERMATA_DEVICE float highOf(std::uint32_t pair) { return __uint_as_float(pair & 0xFFFF0000); }

FERMATA_DEVICE float widen(float x) { return x; }
FERMATA_DEVICE float widen(Bfloat16 x) { return lowOf(x.bits); }
FERMATA_DEVICE void narrow(float* to, float x) { *to = x; }
FERMATA_DEVICE void narrow(Bfloat16* to, float x) {
  to->bits = static_cast<std::uint16_t>(pairOf(x, 0));
}

FERMATA_DEVICE Vec8 unpack(const Vec8& x) { return x; }
FERMATA_DEVICE Vec8 unpack(const uint4& p) {
  return {{lowOf(p.x), highOf(p.x), lowOf(p.y), highOf(p.y), lowOf(p.z), highOf(p.z), lowOf(p.w),
           highOf(p.w)}};
}
template <class T>
FERMATA_DEVICE Packed<T> pack(const Vec8& x) {
  if constexpr (std::is_same_v<T, float>) {
    return x;
  } else {
    return {pairOf(x[0], x[1]), pairOf(x[2], x[3]), pairOf(x[4], x[5]), pairOf(x[6], x[7])};
  }
}

FERMATA_DEVICE uint4 load(const Bfloat16* from) { return *reinterpret_cast<const uint4*>(from); }
FERMATA_DEVICE void store(Bfloat16* to, const uint4& p) { *reinterpret_cast<uint4*>(to) = p; }

FERMATA_DEVICE Vec8 load(const float* from) {
  const float4 a = reinterpret_cast<const float4*>(from)[0];
  const float4 b = reinterpret_cast<const float4*>(from)[1];
  return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}
FERMATA_DEVICE void store(float* to, const Vec8& x) {
  reinterpret_cast<float4*>(to)[0] = {x[0], x[1], x[2], x[3]};
  reinterpret_cast<float4*>(to)[1] = {x[4], x[5], x[6], x[7]};
}

FERMATA_DEVICE bool fitsVectors(const float* place, int left) {
  return left >= 8 && reinterpret_cast<std::uintptr_t>(place) % sizeof(float4) == 0;
}

/// Loads eight elements from an array of any type, in a kernel for `T`. The row has only `left`
/// elements left. Those past its end load as 0, and `storeUpTo` doesn't store them.
template <class T, class Element>
FERMATA_DEVICE Packed<Element> loadUpTo(const Element* from, int left) {
  if constexpr (kRagged<T>) {
    if (!fitsVectors(from, left)) {
      Vec8 x;
#pragma unroll
      for (int i = 0; i < 8; ++i) x[i] = i < left ? from[i] : 0.0F;
      return x;
    }
  }
  return load(from);
}
template <class T, class Element>
FERMATA_DEVICE void storeUpTo(Element* to, int left, const Packed<Element>& x) {
  if constexpr (kRagged<T>) {
    if (!fitsVectors(to, left)) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (i < left) to[i] = x[i];
      }
      return;
    }
  }
  store(to, x);
}

/// Points to eight elements of a matrix, or to as many as the row has left.
template <class T>
struct Place {
  FERMATA_DEVICE Place(const Matrix& matrix, int row, int col)
      : first(matrix.at<T>(row, col)), left(matrix.cols - col) {}

  T* first;
  int left;
};

template <class T>
FERMATA_DEVICE Packed<T> load(Place<T> from) {
  return loadUpTo<T>(from.first, from.left);
}
template <class T>
FERMATA_DEVICE void store(Place<T> to, const Packed<T>& x) {
  storeUpTo<T>(to.first, to.left, x);
}

/// Loads eight elements from a vector of `cols` floats, such as a bias.
template <class T>
FERMATA_DEVICE Vec8 loadVector(const float* vector, int col, int cols) {
  return loadUpTo<T>(vector + col, cols - col);
}

/// Sums the values of the block's warps in order, for the `kWarpColumns` columns from `firstColumn`
/// on, and writes them to row `part` of `sums`. The whole block must call it.
FERMATA_DEVICE void writePartial(const PartialSums& sums, int part, int firstColumn,
                                 const Vec8& mine) {
  static_assert(kThreads == kWarpColumns);
  FERMATA_SHARED(shared, float4[kWarps * kWarpColumns / 4]);
  auto* byWarp = reinterpret_cast<float*>(shared);
  store(byWarp + thread() * 8, mine);
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int w = 0; w < kWarps; ++w) sum += byWarp[w * kWarpColumns + thread()];
  if (firstColumn + thread() < sums.cols) sums.part(part)[firstColumn + thread()] = sum;
  __syncthreads();
}

}  // namespace fermata::kernels::cuda
