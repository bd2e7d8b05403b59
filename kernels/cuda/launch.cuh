// This file launches kernels, and maps work to threads. The mapping depends only on shapes, never
// on the GPU, and no two threads write to the same place. There are no atomics, so the bits are
// reproducible.

#pragma once

#include <cstddef>
#include <type_traits>

#include "kernels/cuda/queue.hpp"
#include "kernels/matrix.hpp"

namespace fermata::kernels::cuda {

inline constexpr int kLanes = 32;
inline constexpr int kWarps = 8;  ///< The warps in a block, unless a kernel says otherwise.
inline constexpr int kThreads = kLanes * kWarps;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
inline constexpr float kLog2E = 1.44269504F;

/// Declares a kernel. The arguments are its launch bounds: the maximum number of threads in a
/// block, and optionally the number of blocks that must fit on a multiprocessor.
#define FERMATA_KERNEL(...) __global__ __launch_bounds__(__VA_ARGS__) void
#define FERMATA_DEVICE __device__ __forceinline__

#ifdef __CUDACC__
/// Declares a variable in shared memory. It is a macro so that an emulation can find each of them.
#define FERMATA_SHARED(name, ...) __shared__ std::type_identity_t<__VA_ARGS__> name

/// Returns the block's dynamic shared memory, whose size is given at launch.
FERMATA_DEVICE void* dynamicSharedMemory() {
  extern __shared__ uint4 dynamicRoom[];
  return dynamicRoom;
}
#endif

FERMATA_DEVICE int thread() { return static_cast<int>(threadIdx.x); }
FERMATA_DEVICE int lane() { return static_cast<int>(threadIdx.x % kLanes); }
FERMATA_DEVICE int warp() { return static_cast<int>(threadIdx.x / kLanes); }
FERMATA_DEVICE int least(int a, int b) { return a < b ? a : b; }

inline unsigned divideUp(std::size_t a, std::size_t b) {
  return static_cast<unsigned>((a + b - 1) / b);
}

/// CUDA's limit on a grid's y and z dimensions.
inline constexpr int kMaxGridYZ = 65535;

struct LaunchShape {
  dim3 grid;
  int threads = kThreads;
  std::size_t sharedBytes = 0;
};

template <class... Parameters>
void launch(Queue& queue, void (*kernel)(Parameters...), const LaunchShape& shape,
            std::type_identity_t<Parameters>... arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return;  // CUDA would refuse it.
  constexpr int kSharedBytesUnasked = 48 << 10;
  constexpr int kSharedBytesOnRequest = 96 << 10;  // Every GPU with bfloat16 has 99 KB or more.
  if (shape.sharedBytes > kSharedBytesUnasked) {
    queue.checkLaunch(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                                           cudaFuncAttributeMaxDynamicSharedMemorySize,
                                           kSharedBytesOnRequest));
  }
  cudaLaunchConfig_t config{};
  config.gridDim = shape.grid;
  config.blockDim = dim3(shape.threads);
  config.dynamicSmemBytes = shape.sharedBytes;
  config.stream = queue.stream().get();
  queue.checkLaunch(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Calls `use` with a value of the matrix's element type.
template <class Use>
void withTypeOf(const Matrix& matrix, Use use) {
  matrix.type == Type::Float32 ? use(float{}) : use(Bfloat16{});
}

/// Gives each row one warp. The last block may have warps beyond the last row.
inline LaunchShape warpPerRow(int rows) { return {divideUp(rows, kWarps)}; }
FERMATA_DEVICE int rowOfWarp() { return static_cast<int>(blockIdx.x) * kWarps + warp(); }

/// Gives each item one thread. The last block may have threads beyond the last item.
inline LaunchShape threadPerItem(std::size_t items) { return {divideUp(items, kThreads)}; }
FERMATA_DEVICE std::size_t itemOfThread() { return std::size_t{blockIdx.x} * kThreads + thread(); }

}  // namespace fermata::kernels::cuda
