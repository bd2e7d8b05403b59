// This file emulates the cuBLASLt calls that the back end makes, for bfloat16 products. A suggested
// algorithm relies on everything that the heuristic was told or assumed, and the emulation checks
// those assumptions when the algorithm is used.
#include <cublasLt.h>

#include <cstring>

#include "support/emulation/machine.hpp"
#include "support/emulation/runtime.hpp"
#include "support/emulation/stored_matrix.hpp"

struct cublasLtContext {};  // NOLINT(readability-identifier-naming): NVIDIA's header declares it.

namespace fermata::emulation {
namespace {

// Each of these structs is stored inside one of the header's opaque structs.
struct Layout {
  cudaDataType type;
  int rows, cols, leading;
};
struct Description {
  cublasOperation_t formOfA = CUBLAS_OP_N;
  cublasOperation_t formOfB = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};
struct Preference {
  std::uint64_t workspace = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};
};
struct Algorithm {
  Preference assumed;
  bool needsEvenSizes;  // This lets an algorithm that was chosen for a rounded-up product refuse.
};

template <class Content, class Opaque>
cublasStatus_t put(Opaque* opaque, std::size_t size, const Content& content) {
  static_assert(sizeof content <= sizeof *opaque);
  require(size == sizeof *opaque, "a descriptor has the size that the header gives it");
  std::memcpy(opaque, &content, sizeof content);
  return beginCall() == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INTERNAL_ERROR;
}

template <class Content, class Opaque>
Content contentOf(const Opaque* opaque) {
  Content content;
  std::memcpy(static_cast<void*>(&content), opaque, sizeof content);
  return content;
}

template <class Field>
void assign(Field& field, const void* value, std::size_t size) {
  require(size == sizeof field, "an attribute has the size of its type");
  std::memcpy(static_cast<void*>(&field), value, size);
}

StoredMatrix matrixOf(const void* data, cublasLtMatrixLayout_t opaque,
                      cublasOperation_t form = CUBLAS_OP_N) {
  const auto layout = contentOf<Layout>(opaque);
  return {data, layout.type, layout.rows, layout.cols, layout.leading, form != CUBLAS_OP_N};
}

bool shapesAgree(const StoredMatrix& a, const StoredMatrix& b, const StoredMatrix& c) {
  return a.isValid() && b.isValid() && c.isValid() && a.rowsAsUsed() == c.rows &&
         b.colsAsUsed() == c.cols && a.colsAsUsed() == b.rowsAsUsed();
}

bool hasEvenSizes(const StoredMatrix& b) { return b.rows % 2 == 0 && b.cols % 2 == 0; }

bool isAligned(const void* data, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

void multiply(const StoredMatrix& a, const StoredMatrix& b, const StoredMatrix& c, float beta,
              const void* bias) {
  std::vector<float> sums = c.values();
  cblas_sgemm(CblasColMajor, a.blasForm(), b.blasForm(), c.rows, c.cols, a.colsAsUsed(), 1,
              a.values().data(), a.leading, b.values().data(), b.leading, beta, sums.data(),
              c.leading);
  const std::vector<float> added = bias != nullptr
                                       ? StoredMatrix{bias, c.type, c.rows, 1, c.rows}.values()
                                       : std::vector<float>(c.rows);
  void* out = const_cast<void*>(c.data);
  for (std::size_t first = 0; first < sums.size(); first += c.leading) {
    for (int row = 0; row < c.rows; ++row) {
      const float sum = sums[first + row] + added[row];
      if (c.type == CUDA_R_32F) {
        static_cast<float*>(out)[first + row] = sum;
      } else {
        static_cast<std::uint16_t*>(out)[first + row] = toBfloat16(sum);
      }
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA chose the names.
extern "C" {

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  const auto lock = lockMachine();
  if (beginCall() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *lightHandle = new cublasLtContext;
  ++counts().resources;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  const auto lock = lockMachine();
  delete lightHandle;
  --counts().resources;
  return beginCall() == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld) {
  return put(matLayout, size,
             Layout{type, static_cast<int>(rows), static_cast<int>(cols), static_cast<int>(ld)});
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType) {
  require(computeType == CUBLAS_COMPUTE_32F && scaleType == CUDA_R_32F, "sums are of float32");
  return put(matmulDesc, size, Description{});
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size) {
  return put(pref, size, Preference{});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  auto next = contentOf<Description>(matmulDesc);
  switch (attr) {
    case CUBLASLT_MATMUL_DESC_TRANSA: assign(next.formOfA, buf, sizeInBytes); break;
    case CUBLASLT_MATMUL_DESC_TRANSB: assign(next.formOfB, buf, sizeInBytes); break;
    case CUBLASLT_MATMUL_DESC_EPILOGUE: assign(next.epilogue, buf, sizeInBytes); break;
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: assign(next.bias, buf, sizeInBytes); break;
    default: require(false, "a product has only attributes that are emulated");
  }
  return put(matmulDesc, sizeof *matmulDesc, next);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  auto next = contentOf<Preference>(pref);
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    assign(next.workspace, buf, sizeInBytes);
  } else if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) {
    assign(next.reductions, buf, sizeInBytes);
  } else {
    assign(next.alignments.at(attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES), buf, sizeInBytes);
  }
  return put(pref, sizeof *pref, next);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t operationDesc,
    cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc,
    cublasLtMatrixLayout_t /*Ddesc*/, cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int* returnAlgoCount) {
  require(requestedAlgoCount == 1, "there is no choice of algorithm, which a timing could make");
  const auto wishes = contentOf<Preference>(preference);
  require((wishes.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
          "a split sum is joined in float32, and in a fixed order");
  const auto product = contentOf<Description>(operationDesc);
  if (!shapesAgree(matrixOf(nullptr, Adesc, product.formOfA),
                   matrixOf(nullptr, Bdesc, product.formOfB), matrixOf(nullptr, Cdesc)))
    return CUBLAS_STATUS_INVALID_VALUE;
  *returnAlgoCount = 1;
  cublasLtMatmulAlgo_t* algorithm = &heuristicResultsArray->algo;
  return put(algorithm, sizeof *algorithm,
             Algorithm{wishes, hasEvenSizes(matrixOf(nullptr, Bdesc))});
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  const auto lock = lockMachine();
  if (beginCall() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const auto product = contentOf<Description>(computeDesc);
  const auto algorithm = contentOf<Algorithm>(algo);
  const StoredMatrix a = matrixOf(A, Adesc, product.formOfA);
  const StoredMatrix b = matrixOf(B, Bdesc, product.formOfB);
  const StoredMatrix c = matrixOf(C, Cdesc);
  require(machine().capability >= 80, "only a card with bfloat16 multiplies that");
  require(C == D && Cdesc == Ddesc && *static_cast<const float*>(alpha) == 1,
          "a product is a plain one, in place");
  require(a.type == CUDA_R_16BF && b.type == CUDA_R_16BF, "cuBLASLt's operands are bfloat16");
  require(shapesAgree(a, b, c), "the shapes of a product agree");
  const std::array operands{a, b, c, c};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const StoredMatrix& matrix = operands[i];
    require(matrix.isOnDevice(), "matrices lie in device memory");
    require(isAligned(matrix.data, algorithm.assumed.alignments[i]),
            "a matrix is as aligned as the heuristic assumed");
    require(isAligned(matrix.data, 16) && matrix.leading * matrix.elementBytes() % 16 == 0,
            "each column starts on 16 bytes, or else tensor cores would go unused");
  }
  require(workspaceSizeInBytes >= algorithm.assumed.workspace && isAligned(workspace, 256) &&
              holds(Space::Device, workspace, workspaceSizeInBytes),
          "the workspace is as the heuristic assumed");
  const void* bias = product.epilogue == CUBLASLT_EPILOGUE_BIAS ? product.bias : nullptr;
  require(
      product.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
          (c.type == CUDA_R_16BF && isAligned(bias, 16) && holds(Space::Device, bias, 2 * c.rows)),
      "the only epilogue adds an aligned bias of bfloat16");
  if (algorithm.needsEvenSizes && !hasEvenSizes(b)) return CUBLAS_STATUS_NOT_SUPPORTED;

  const float keep = *static_cast<const float*>(beta);
  const cudaError_t status = submit(stream, Work::Product, [=] { multiply(a, b, c, keep, bias); });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
}  // namespace fermata::emulation
