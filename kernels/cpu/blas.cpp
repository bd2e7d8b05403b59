#include "kernels/cpu/blas.hpp"

#include <cblas.h>

#include <algorithm>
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

void multiplyByBlas(const Product& product) {
  const auto& [size, a, b, c, cStride, accumulate, bias] = product;
  if (bias != nullptr) {
    for (int r = 0; r < size.rows; ++r) std::copy_n(bias, size.cols, c + r * cStride);
  }
  const auto form = [](Operand operand) { return operand.transposed ? CblasTrans : CblasNoTrans; };
  cblas_sgemm(CblasRowMajor, form(a), form(b), size.rows, size.cols, size.depth, 1, a.data,
              static_cast<int>(a.stride), b.data, static_cast<int>(b.stride),
              accumulate || bias != nullptr ? 1 : 0, c, static_cast<int>(cStride));
}

}  // namespace fermata::kernels::cpu
