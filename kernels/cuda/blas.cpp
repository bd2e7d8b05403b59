// This file computes float32 matrix products with cuBLAS.

#include "kernels/cuda/blas.hpp"

#include <cublas_v2.h>

#include <string>

#include "kernels/cuda/device.hpp"
#include "kernels/cuda/library.hpp"

namespace fermata::kernels::cuda {
namespace {

/// cuBLAS's header has two overloads of `cublasGemmEx`. The assertion below checks that this is the
/// type of one of them.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*,
                              cudaDataType, int, const void*, void*, cudaDataType, int,
                              cublasComputeType_t, cublasGemmAlgo_t);
static_assert(requires { static_cast<GemmEx*>(cublasGemmEx); });

}  // namespace

struct Blas::Handle {
  explicit Handle(Device& owner) : device(owner) { check(create(&value), "starting cuBLAS"); }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const cublasStatus_t status = destroy(value);
    if (status != CUBLAS_STATUS_SUCCESS) device.noteFailure("ending cuBLAS", explain(status));
  }

  void check(cublasStatus_t status, const char* doing) const {
    if (status == CUBLAS_STATUS_ALLOC_FAILED) device.failForMemory(doing);
    if (status != CUBLAS_STATUS_SUCCESS) device.fail(doing, explain(status));
  }

  Device& device;
  Library library{"cuBLAS", "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)};
  decltype(cublasCreate_v2)* create = library["cublasCreate_v2"];
  decltype(cublasDestroy_v2)* destroy = library["cublasDestroy_v2"];
  decltype(cublasSetStream_v2)* setStream = library["cublasSetStream_v2"];
  decltype(cublasGetStatusString)* explain = library["cublasGetStatusString"];
  GemmEx* gemm = library["cublasGemmEx"];
  cublasHandle_t value = nullptr;
};

Blas::Blas(Device& device, cudaStream_t stream, bool fp16)
    : handle_(std::make_unique<Handle>(device)), fp16_(fp16) {
  handle_->check(handle_->setStream(handle_->value, stream), "starting cuBLAS");
}

Blas::~Blas() = default;

// cuBLAS is column-major, so it sees each of our matrices transposed. We ask it for cᵀ = bᵀ × aᵀ.
void Blas::multiply(const Matmul& op) {
  const auto form = [](bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const float alpha = 1;
  const float beta = op.accumulate ? 1 : 0;
  handle_->check(
      handle_->gemm(handle_->value, form(op.transposeB), form(op.transposeA), op.c.cols, op.c.rows,
                    op.depth(), &alpha, op.b.data, CUDA_R_32F, op.b.stride, op.a.data, CUDA_R_32F,
                    op.a.stride, &beta, op.c.data, CUDA_R_32F, op.c.stride,
                    fp16_ ? CUBLAS_COMPUTE_32F_FAST_16F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
      "multiplying matrices");
}

}  // namespace fermata::kernels::cuda
