// This file emulates the cuBLAS calls that the back end makes. Products go to OpenBLAS's
// column-major sgemm, which has the same standard BLAS arguments as cuBLAS. So the emulation can't
// share a mistake about the layout with the back end.
#include <cublas_v2.h>

#include <string>
#include <vector>

#include "support/emulation/machine.hpp"
#include "support/emulation/runtime.hpp"
#include "support/emulation/stored_matrix.hpp"

struct cublasContext {  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.
  cudaStream_t stream = nullptr;
};

namespace fermata::emulation {
namespace {

cublasStatus_t failingAs(cublasStatus_t error) {
  return beginCall() == cudaSuccess ? CUBLAS_STATUS_SUCCESS : error;
}

StoredMatrix stored(const void* data, cublasOperation_t form, int rowsAsUsed, int colsAsUsed,
                    int leading) {
  if (form == CUBLAS_OP_N) return {data, CUDA_R_32F, rowsAsUsed, colsAsUsed, leading};
  return {data, CUDA_R_32F, colsAsUsed, rowsAsUsed, leading, true};
}

std::vector<float> valuesOf(const StoredMatrix& matrix, bool throughHalf) {
  std::vector<float> copy = matrix.values();
  if (throughHalf) {
    for (float& value : copy) value = __half2float(__float2half_rn(value));
  }
  return copy;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): others chose the names.
extern "C" {

// The linker redirects the back end's dlopen here. The test program exports the functions below, so
// it can be loaded in place of cuBLAS, and likewise of NCCL.
void* __real_dlopen(const char* name, int flags);
void* __wrap_dlopen(const char* name, int flags) {
  if (std::string_view(name).ends_with("libopenblas.so.0")) return __real_dlopen(name, flags);
  const bool nccl = name == std::string("libnccl.so.2");
  const std::string ending = ".so." + std::to_string(CUBLAS_VER_MAJOR);
  require(nccl || name == "libcublas" + ending || name == "libcublasLt" + ending,
          "only cuBLAS, cuBLASLt and NCCL are loaded");
  return __real_dlopen((nccl ? machine().nccl : machine().cublas) != 0 ? nullptr : "libabsent.so",
                       flags);
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const auto lock = lockMachine();
  if (beginCall() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  openblas_set_num_threads(1);
  *handle = new cublasContext;
  ++counts().resources;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const auto lock = lockMachine();
  delete handle;
  --counts().resources;
  return failingAs(CUBLAS_STATUS_NOT_INITIALIZED);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  handle->stream = streamId;
  return failingAs(CUBLAS_STATUS_NOT_INITIALIZED);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t /*algo*/) {
  const auto lock = lockMachine();
  if (beginCall() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const bool half = computeType == CUBLAS_COMPUTE_32F_FAST_16F;
  require(Atype == CUDA_R_32F && Btype == CUDA_R_32F && Ctype == CUDA_R_32F &&
              (half || computeType == CUBLAS_COMPUTE_32F),
          "products are of float32");
  const StoredMatrix a = stored(A, transa, m, k, lda);
  const StoredMatrix b = stored(B, transb, k, n, ldb);
  const StoredMatrix c = stored(C, CUBLAS_OP_N, m, n, ldc);
  if (!a.isValid() || !b.isValid() || !c.isValid()) return CUBLAS_STATUS_INVALID_VALUE;
  require(a.isOnDevice() && b.isOnDevice() && c.isOnDevice(), "matrices lie in device memory");

  // By default the two factors are on the host, and are read before the call returns.
  const float scale = *static_cast<const float*>(alpha);
  const float keep = *static_cast<const float*>(beta);
  const cudaError_t status = submit(handle->stream, Work::Product, [=] {
    cblas_sgemm(CblasColMajor, a.blasForm(), b.blasForm(), m, n, k, scale, valuesOf(a, half).data(),
                lda, valuesOf(b, half).data(), ldb, keep, static_cast<float*>(C), ldc);
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
}  // namespace fermata::emulation
