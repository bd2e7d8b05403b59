#pragma once

#include "kernels/cpu/product.hpp"

namespace fermata::kernels::cpu {

/// Loads OpenBLAS, to compute on its caller's thread alone. Throws `std::runtime_error` if it is
/// missing, or can't be called from `threads` threads.
void setUpBlas(int threads);

/// On the calling thread. The bits depend on where a larger product was cut.
void multiplyByBlas(const Product& product);

}  // namespace fermata::kernels::cpu
