// This file wraps the PTX instructions that plain C++ can't express. All except `pairOf` need sm_80
// or later. The tests' emulation has its own definitions of them.

#pragma once

#include <cstdint>

#include "kernels/cuda/launch.cuh"

namespace fermata::kernels::cuda {

/// A 16 × 16 matrix of bfloat16, spread over a warp. A lane's pair p is in row lane / 4 + 8 × (p %
/// 2), and starts at column 2 × (lane % 4) + 8 × (p / 2).
struct Fragment {
  std::uint32_t pairs[4];
};

/// Rounds both numbers to the nearest bfloat16, and packs them into one word.
FERMATA_DEVICE std::uint32_t pairOf(float low, float high);

/// Starts copying 16 bytes from global to shared memory.
FERMATA_DEVICE void startCopy(Bfloat16* to, const Bfloat16* from);

/// Loads four 8 × 8 quarters from shared memory, one into each pair. Lane l points at row l % 8 of
/// quarter l / 8. The whole warp must call this function, and the next two as well.
FERMATA_DEVICE Fragment ldmatrix(const Bfloat16* row);

/// Works like `ldmatrix`, but transposes each quarter.
FERMATA_DEVICE Fragment ldmatrixTransposed(const Bfloat16* row);

/// Computes sums (16 × 8) += a (16 × 16) × b (16 × 8). A lane's sum i is in row lane / 4 + 8 × (i /
/// 2) and column 2 × (lane % 4) + i % 2. Its `b0` and `b1` are in column lane / 4. `b0` starts at
/// row 2 × (lane % 4), and `b1` starts 8 rows later.
FERMATA_DEVICE void multiplyAdd(float* sums, const Fragment& a, std::uint32_t b0, std::uint32_t b1);

}  // namespace fermata::kernels::cuda

#ifdef __CUDACC__
#include <cuda_bf16.h>

// The back end never launches these instructions on an older GPU, but they must compile for one.
#if __CUDA_ARCH__ >= 800
#define FERMATA_PTX(...) asm volatile(__VA_ARGS__)
#else
#define FERMATA_PTX(...) __trap()
#endif

namespace fermata::kernels::cuda {

FERMATA_DEVICE unsigned sharedAddress(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

FERMATA_DEVICE std::uint32_t pairOf(float low, float high) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
  return *reinterpret_cast<const std::uint32_t*>(&pair);
}

FERMATA_DEVICE void startCopy(Bfloat16* to, const Bfloat16* from) {
  FERMATA_PTX("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(sharedAddress(to)), "l"(from)
              : "memory");
}

/// Waits for this thread's copies. Other threads see them after a barrier.
FERMATA_DEVICE void awaitCopies() { FERMATA_PTX("cp.async.wait_all;" ::: "memory"); }

FERMATA_DEVICE Fragment ldmatrix(const Bfloat16* row) {
  Fragment x{};
  FERMATA_PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
              : "=r"(x.pairs[0]), "=r"(x.pairs[1]), "=r"(x.pairs[2]), "=r"(x.pairs[3])
              : "r"(sharedAddress(row))
              : "memory");
  return x;
}

FERMATA_DEVICE Fragment ldmatrixTransposed(const Bfloat16* row) {
  Fragment x{};
  FERMATA_PTX("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
              : "=r"(x.pairs[0]), "=r"(x.pairs[1]), "=r"(x.pairs[2]), "=r"(x.pairs[3])
              : "r"(sharedAddress(row))
              : "memory");
  return x;
}

FERMATA_DEVICE void multiplyAdd(float* sums, const Fragment& a, std::uint32_t b0,
                                std::uint32_t b1) {
  FERMATA_PTX(
      "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b0), "r"(b1));
}

}  // namespace fermata::kernels::cuda
#endif
