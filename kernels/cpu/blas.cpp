#include "kernels/cpu/blas.hpp"

#include <cblas.h>

#include <stdexcept>

namespace fermata::kernels::cpu {

void setUpBlas(int threads) {
  // Debian can swap the builds under one library name, and the serial one returns wrong products
  // when several threads call it.
  const int build = openblas_get_parallel();
  if (build == OPENBLAS_OPENMP || (build == OPENBLAS_SEQUENTIAL && threads > 1)) {
    throw std::runtime_error(
        "the OpenBLAS that was loaded is not the pthread build: install libopenblas0-pthread");
  }
  openblas_set_num_threads(1);
}

void gemm(int m, int n, int k, float alpha, Operand a, Operand b, float beta, float* c,
          int cStride) {
  const auto form = [](Operand operand) { return operand.transposed ? CblasTrans : CblasNoTrans; };
  cblas_sgemm(CblasRowMajor, form(a), form(b), m, n, k, alpha, a.data, a.stride, b.data, b.stride,
              beta, c, cStride);
}

}  // namespace fermata::kernels::cpu
