// These functions multiply matrices with OpenBLAS, the fallback where libxsmm can't be used.

#pragma once

#include "kernels/cpu/product.hpp"

namespace fermata::kernels::cpu {

/// Loads OpenBLAS, and sets it to compute only on the thread that calls it. Throws
/// `std::runtime_error` if the library is missing, or can't be called from `threads` threads.
void setUpBlas(int threads);

/// Computes the product on the calling thread. The bits depend on how a larger product was split.
void multiplyByBlas(const Product& product);

}  // namespace fermata::kernels::cpu
