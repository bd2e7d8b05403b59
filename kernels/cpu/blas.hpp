#pragma once

namespace fermata::kernels::cpu {

/// A part of a row-major matrix.
struct Operand {
  const float* data;
  int stride;
  bool transposed = false;
};

/// Makes the library compute on its caller's thread alone. Throws `std::runtime_error` if the build
/// that was loaded can't be called from `threads` threads.
void setUpBlas(int threads);

/// c[m, n] = alpha × a[m, k] × b[k, n] + beta × c, on the calling thread.
void gemm(int m, int n, int k, float alpha, Operand a, Operand b, float beta, float* c,
          int cStride);

}  // namespace fermata::kernels::cpu
