// This file computes bfloat16 matrix products with cuBLASLt. The library is column-major, so it
// sees each of our matrices transposed. We ask it for cᵀ = bᵀ × aᵀ, and what it calls A is our b.
#include "kernels/cuda/blas_lt.hpp"

#include <cublasLt.h>

#include <array>
#include <bit>
#include <map>
#include <optional>
#include <string>

#include "kernels/cuda/device.hpp"
#include "kernels/cuda/handles.hpp"
#include "kernels/cuda/library.hpp"

namespace fermata::kernels::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = 32 << 20;
constexpr const char* kMultiplying = "multiplying matrices";

/// Returns the alignment to report to the heuristic, which otherwise assumes 256 bytes. Allocations
/// are aligned to 256, so this depends only on the matrix's offset, and is the same in any process.
std::uint32_t alignmentOf(const Matrix& matrix) {
  return 1U << std::countr_zero(reinterpret_cast<std::uintptr_t>(matrix.data) | 256);
}

/// Returns the same product with its number of tokens rounded up. Nearly every batch has a
/// different number, and asking the heuristic takes longer than many products do.
Matmul bucketOf(Matmul op) {
  constexpr int kBucketRows = 256;
  if (op.transposeA && op.transposeB) return op;  // b's columns can't grow past its stride.
  op.a.rows = (op.transposeA ? op.b.rows : op.c.rows) = roundUpTo(op.a.rows, kBucketRows);
  return op;
}

}  // namespace

class BlasLt::Handle {
 public:
  Handle(Device& device, cudaStream_t stream) : device_(device), stream_(stream) {
    check(create_(&value_), "starting cuBLASLt");
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    const cublasStatus_t status = destroy_(value_);
    if (status != CUBLAS_STATUS_SUCCESS) device_.noteFailure("ending cuBLASLt", explain_(status));
  }

  void multiply(const Matmul& op) {
    if (const Algorithm& usual = remembered(bucketOf(op))) {
      // The bucket's kernel may refuse, if it needs a row count that this product doesn't have.
      const cublasStatus_t status = multiplyBy(*usual, op);
      if (status != CUBLAS_STATUS_NOT_SUPPORTED && status != CUBLAS_STATUS_INVALID_VALUE)
        return check(status, kMultiplying);
    }
    const Algorithm own = suggest(op);
    if (!own) device_.fail(kMultiplying, "cuBLASLt has no kernel for a product");
    check(multiplyBy(*own, op), kMultiplying);
  }

 private:
  using Algorithm = std::optional<cublasLtMatmulAlgo_t>;

  /// A product in cuBLASLt's terms. It lives on the stack, and needs no freeing.
  struct Description {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t a, b, c;
  };

  void check(cublasStatus_t status, const char* doing = "describing a product") const {
    if (status == CUBLAS_STATUS_ALLOC_FAILED) device_.failForMemory(doing);
    if (status != CUBLAS_STATUS_SUCCESS) device_.fail(doing, explain_(status));
  }

  void describe(const Matmul& op, Description& d) const {
    check(initProduct_(&d.product, sizeof d.product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
      check(setAttribute_(&d.product, attribute, static_cast<const void*>(&value), sizeof value));
    };
    set(CUBLASLT_MATMUL_DESC_TRANSA, op.transposeB ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, op.transposeA ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (op.bias != nullptr) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, op.bias);
    }
    for (const auto& [layout, m] : {std::pair{&d.a, op.a}, {&d.b, op.b}, {&d.c, op.c}}) {
      const cudaDataType type = m.type == Type::Float32 ? CUDA_R_32F : CUDA_R_16BF;
      check(initLayout_(layout, sizeof *layout, type, m.cols, m.rows, m.stride));
    }
  }

  Algorithm suggest(const Matmul& op) const {
    cublasLtMatmulPreferenceOpaque_t preference;
    check(initPreference_(&preference, sizeof preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(setPreference_(&preference, attribute, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{kWorkspaceBytes});
    // A sum that is split over blocks (split-K) must be combined in float32, and not in place.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignmentOf(op.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignmentOf(op.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignmentOf(op.c));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignmentOf(op.c));

    Description d;
    describe(op, d);
    cublasLtMatmulHeuristicResult_t result;
    int count = 0;
    const cublasStatus_t status =
        heuristic_(value_, &d.product, &d.b, &d.a, &d.c, &d.c, &preference, 1, &result, &count);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED) check(status, "choosing a product's kernel");
    return status == CUBLAS_STATUS_SUCCESS && count > 0 ? Algorithm(result.algo) : std::nullopt;
  }

  const Algorithm& remembered(const Matmul& op) {
    const Key key{op.c.rows,          op.c.cols,
                  op.depth(),         op.a.stride,
                  op.b.stride,        op.c.stride,
                  op.transposeA,      op.transposeB,
                  op.bias != nullptr, op.c.type == Type::Float32,
                  alignmentOf(op.a),  alignmentOf(op.b),
                  alignmentOf(op.c)};
    const auto found = algorithms_.find(key);
    return found != algorithms_.end() ? found->second
                                      : algorithms_.emplace(key, suggest(op)).first->second;
  }

  cublasStatus_t multiplyBy(const cublasLtMatmulAlgo_t& algorithm, const Matmul& op) const {
    Description d;
    describe(op, d);
    const float alpha = 1;
    const float beta = op.accumulate ? 1 : 0;
    return matmul_(value_, &d.product, &alpha, op.b.data, &d.b, op.a.data, &d.a, &beta, op.c.data,
                   &d.c, op.c.data, &d.c, &algorithm, workspace_.get(), kWorkspaceBytes, stream_);
  }

  /// The cache key holds everything that `suggest` tells the heuristic.
  using Key = std::array<std::int64_t, 13>;

  Device& device_;
  cudaStream_t stream_;
  Library library_{"cuBLASLt", "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR)};
  decltype(cublasLtCreate)* create_ = library_["cublasLtCreate"];
  decltype(cublasLtDestroy)* destroy_ = library_["cublasLtDestroy"];
  decltype(cublasLtGetStatusString)* explain_ = library_["cublasLtGetStatusString"];
  // The header's Init functions are inline, and call these three.
  decltype(cublasLtMatmulDescInit_internal)* initProduct_ =
      library_["cublasLtMatmulDescInit_internal"];
  decltype(cublasLtMatrixLayoutInit_internal)* initLayout_ =
      library_["cublasLtMatrixLayoutInit_internal"];
  decltype(cublasLtMatmulPreferenceInit_internal)* initPreference_ =
      library_["cublasLtMatmulPreferenceInit_internal"];
  decltype(cublasLtMatmulDescSetAttribute)* setAttribute_ =
      library_["cublasLtMatmulDescSetAttribute"];
  decltype(cublasLtMatmulPreferenceSetAttribute)* setPreference_ =
      library_["cublasLtMatmulPreferenceSetAttribute"];
  decltype(cublasLtMatmulAlgoGetHeuristic)* heuristic_ = library_["cublasLtMatmulAlgoGetHeuristic"];
  decltype(cublasLtMatmul)* matmul_ = library_["cublasLtMatmul"];
  Memory workspace_ = deviceMemory(device_, kWorkspaceBytes);
  cublasLtHandle_t value_ = nullptr;
  std::map<Key, Algorithm> algorithms_;
};

BlasLt::BlasLt(Device& device, cudaStream_t stream)
    : handle_(std::make_unique<Handle>(device, stream)) {}

BlasLt::~BlasLt() = default;

void BlasLt::multiply(const Matmul& op) { handle_->multiply(op); }

}  // namespace fermata::kernels::cuda
