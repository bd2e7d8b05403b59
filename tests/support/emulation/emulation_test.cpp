// These tests give the emulation wrong programs, to check that it catches their mistakes.
#include "support/emulation/device_code.hpp"
// The header above must be included first.

#include <cublas_v2.h>
#include <gmock/gmock.h>

#include <vector>

#include "kernels/cuda/device.hpp"
#include "kernels/cuda/handles.hpp"
#include "support/emulation/machine.hpp"

namespace fermata::emulation {
namespace {

namespace cuda = kernels::cuda;
using testing::ElementsAre;
using testing::IsNan;

/// Provides 64 floats on the device, and one stream.
struct Bench {
  cudaError_t launch(void (*kernel)(float*), dim3 grid, dim3 block, std::size_t sharedBytes = 0) {
    const cudaLaunchConfig_t config{grid, block, sharedBytes, stream.get()};
    return cudaLaunchKernelEx(&config, kernel, data);
  }

  void put(const std::vector<float>& values) {
    std::copy(values.begin(), values.end(), host);
    stream.copy(host, data, values.size() * sizeof(float), cudaMemcpyHostToDevice);
  }

  std::vector<float> get(int first, int count) {
    stream.copy(data + first, host, count * sizeof(float), cudaMemcpyDeviceToHost);
    stream.drain();
    return {host, host + count};
  }

  cuda::Device device{0, discardLog};
  cuda::Stream stream{device};
  cuda::Memory memory = cuda::deviceMemory(device, 64 * sizeof(float));
  cuda::Memory pinned = cuda::pinnedMemory(device, 64 * sizeof(float));
  float* data = static_cast<float*>(memory.get());
  float* host = static_cast<float*>(pinned.get());
};

class Emulation : public testing::Test {
 protected:
  void SetUp() override { reboot(); }
};
using EmulationDeathTest = Emulation;

template <class T = float>
void swapWarps(T* out, bool barrier) {
  FERMATA_SHARED(room, T[64]);
  room[threadIdx.x] = static_cast<float>(threadIdx.x);
  if (barrier) __syncthreads();
  out[threadIdx.x] = room[threadIdx.x ^ 32];
}

TEST_F(Emulation, AMissingBarrierShowsAsNaNInEitherOrder) {
  for (const int reversed : {0, 1}) {
    reboot({.reversed = reversed});
    Bench bench;
    bench.launch([](float* out) { swapWarps(out, true); }, 1, 64);
    EXPECT_THAT(bench.get(31, 2), ElementsAre(63, 0));
    bench.launch([](float* out) { swapWarps(out, false); }, 1, 64);
    EXPECT_THAT(bench.get(31 + reversed, 1), ElementsAre(IsNan()));
  }
}

void copyToShared(float* data) {
  auto* shared = static_cast<float*>(cuda::dynamicSharedMemory());
  shared[0] = 5;
  startCopy(shared, data);
  data[4] = shared[0];
  cuda::awaitCopies();
  data[5] = shared[0];
  data[6] = shared[4];
}

TEST_F(Emulation, AnAsynchronousCopyIsNaNUntilItIsAwaitedAndSoIsUnwrittenSharedMemory) {
  Bench bench;
  bench.put({1, 2, 3, 4});
  bench.launch(copyToShared, 1, 1, 32);
  EXPECT_THAT(bench.get(4, 3), ElementsAre(IsNan(), 1, IsNan()));
  EXPECT_EQ(bench.launch(copyToShared, 1, 1, 49 << 10), cudaErrorInvalidValue);
  EXPECT_DEATH((bench.launch(copyToShared, 1, 1, 16), bench.get(0, 1)), "");
}

TEST_F(Emulation, WorkRunsLateAndStreamsInBothOrders) {
  for (const int reversed : {0, 1}) {
    reboot({.reversed = reversed});
    Bench bench;
    cuda::Stream other(bench.device);
    bench.launch([](float* out) { *out = 1; }, 1, 1);
    other.copy(bench.data, bench.host, sizeof(float), cudaMemcpyDeviceToHost);
    EXPECT_EQ(counts().queued, 2);
    other.drain();
    EXPECT_EQ(std::isnan(*bench.host), reversed != 0) << "new memory is NaN";
    bench.stream.drain();
  }
}

TEST_F(Emulation, LaunchesBeyondCudasLimitsAreRefused) {
  Bench bench;
  const auto nothing = [](float* /*out*/) {};
  for (const dim3 block : {dim3(0), dim3(1025), dim3(32, 33), dim3(1, 1, 65)}) {
    EXPECT_EQ(bench.launch(nothing, 1, block), cudaErrorInvalidConfiguration);
  }
  for (const dim3 grid : {dim3(0), dim3(1U << 31), dim3(1, 65536), dim3(1, 1, 65536)}) {
    EXPECT_EQ(bench.launch(nothing, grid, 1), cudaErrorInvalidConfiguration);
  }
}

TEST_F(Emulation, ProductsAreColumnMajorAndCheckTheirLeadingDimensions) {
  Bench bench;
  cublasHandle_t handle = nullptr;
  ASSERT_EQ(cublasCreate(&handle), CUBLAS_STATUS_SUCCESS);
  cublasSetStream(handle, bench.stream.get());
  // A has the rows (1 3 5) and (2 4 6), and B is the column (1 10 100).
  bench.put({1, 2, 3, 4, 5, 6, 1, 10, 100});
  const auto product = [&](cublasOperation_t formOfA, int lda) {
    const float one = 1;
    const float zero = 0;
    return cublasGemmEx(handle, formOfA, CUBLAS_OP_N, 2, 1, 3, &one, bench.data, CUDA_R_32F, lda,
                        bench.data + 6, CUDA_R_32F, 3, &zero, bench.data + 9, CUDA_R_32F, 2,
                        CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  };
  EXPECT_EQ(product(CUBLAS_OP_N, 2), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(bench.get(9, 2), ElementsAre(531, 642));
  EXPECT_EQ(product(CUBLAS_OP_T, 3), CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(bench.get(9, 2), ElementsAre(321, 654));
  EXPECT_EQ(product(CUBLAS_OP_T, 2), CUBLAS_STATUS_INVALID_VALUE);
  cublasDestroy(handle);
}

TEST_F(EmulationDeathTest, TheHostMustNotTouchDeviceMemoryNorAKernelPassItsEnd) {
  Bench bench;
  bench.put({1});
  ASSERT_THAT(bench.get(0, 1), ElementsAre(1));
  EXPECT_DEATH(*static_cast<volatile float*>(bench.data) = 2, "");
  EXPECT_DEATH((bench.launch([](float* out) { out[64] = 0; }, 1, 1), bench.get(0, 1)), "");
  EXPECT_DEATH(bench.get(60, 5), "a copy stays within");
}

TEST_F(EmulationDeathTest, ThreadsMustNotPartWaysAtABarrierOrAShuffle) {
  Bench bench;
  const auto barrier = [](float* /*out*/) {
    if (threadIdx.x < 32) __syncthreads();
  };
  const auto shuffle = [](float* out) {
    if (threadIdx.x > 0) *out = __shfl_xor_sync(~0U, 1.0F, 1);
  };
  EXPECT_DEATH((bench.launch(barrier, 1, 64), bench.get(0, 1)), "the same barrier");
  EXPECT_DEATH((bench.launch(shuffle, 1, 32), bench.get(0, 1)), "the same exchange");
}

TEST_F(EmulationDeathTest, ALeakEndsTheProcessInFailure) {
  void* memory = nullptr;
  EXPECT_DEATH((cudaMalloc(&memory, 1), std::exit(0)), "every resource is freed");
}

}  // namespace
}  // namespace fermata::emulation
