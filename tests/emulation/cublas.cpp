// The calls of cuBLAS that the back end makes. Products go to OpenBLAS's column-major sgemm, whose
// arguments are those of the BLAS standard, as cuBLAS's are. So the layout isn't ours to get wrong.
#include <cblas.h>
#include <cublas_v2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "emulation/machine.hpp"
#include "emulation/memory.hpp"
#include "emulation/runtime.hpp"

struct cublasContext {  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.
  cudaStream_t stream = nullptr;
};

namespace fermata::emulation {
namespace {

cublasStatus_t failingAs(cublasStatus_t error) {
  return beginCall() == cudaSuccess ? CUBLAS_STATUS_SUCCESS : error;
}

/// A column-major matrix, as it is stored.
struct Stored {
  Stored(const void* memory, cublasOperation_t form, int rowsAsUsed, int colsAsUsed, int stride)
      : data(static_cast<const float*>(memory)),
        transposed(form != CUBLAS_OP_N),
        rows(transposed ? colsAsUsed : rowsAsUsed),
        cols(transposed ? rowsAsUsed : colsAsUsed),
        leading(stride) {}

  bool isValid() const { return rows >= 0 && cols >= 0 && leading >= std::max(1, rows); }
  std::size_t size() const {
    return rows == 0 || cols == 0 ? 0 : static_cast<std::size_t>(cols - 1) * leading + rows;
  }
  bool isOnDevice() const {
    return size() == 0 || holds(Space::Device, data, size() * sizeof(float));
  }
  CBLAS_TRANSPOSE blasForm() const { return transposed ? CblasTrans : CblasNoTrans; }

  std::vector<float> values(bool throughHalf) const {
    std::vector<float> copy(data, data + size());
    if (throughHalf) {
      for (float& value : copy) value = __half2float(__float2half_rn(value));
    }
    return copy;
  }

  const float* data;
  bool transposed;
  int rows, cols, leading;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): others chose the names.
extern "C" {

// The linker sends the back end's dlopen here. The program exports the functions below, so it can
// be its own cuBLAS, and likewise its own NCCL.
void* __real_dlopen(const char* name, int flags);
void* __wrap_dlopen(const char* name, int flags) {
  const bool nccl = name == std::string("libnccl.so.2");
  require(nccl || name == "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR),
          "only cuBLAS and NCCL are loaded");
  return __real_dlopen((nccl ? machine().nccl : machine().cublas) != 0 ? nullptr : "libabsent.so",
                       flags);
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  const auto turn = takeTurn();
  if (beginCall() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  openblas_set_num_threads(1);
  *handle = new cublasContext;
  ++counts().resources;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const auto turn = takeTurn();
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
  const auto turn = takeTurn();
  if (beginCall() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const bool half = computeType == CUBLAS_COMPUTE_32F_FAST_16F;
  require(Atype == CUDA_R_32F && Btype == CUDA_R_32F && Ctype == CUDA_R_32F &&
              (half || computeType == CUBLAS_COMPUTE_32F),
          "products are of float32");
  const Stored a(A, transa, m, k, lda);
  const Stored b(B, transb, k, n, ldb);
  const Stored c(C, CUBLAS_OP_N, m, n, ldc);
  if (!a.isValid() || !b.isValid() || !c.isValid()) return CUBLAS_STATUS_INVALID_VALUE;
  require(a.isOnDevice() && b.isOnDevice() && c.isOnDevice(), "matrices lie in device memory");

  // By default the two factors are on the host, and are read before the call returns.
  const float scale = *static_cast<const float*>(alpha);
  const float keep = *static_cast<const float*>(beta);
  const cudaError_t status = submit(handle->stream, Work::Kernel, [=] {
    cblas_sgemm(CblasColMajor, a.blasForm(), b.blasForm(), m, n, k, scale, a.values(half).data(),
                lda, b.values(half).data(), ldb, keep, static_cast<float*>(C), ldc);
  });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)
}  // namespace fermata::emulation
