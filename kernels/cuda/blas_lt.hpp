// This file wraps cuBLASLt, which multiplies bfloat16 matrices on a GPU's tensor cores.

#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/operations.hpp"

namespace fermata::kernels::cuda {

class Device;

/// Runs cuBLASLt on one stream, with its own workspace. The library is loaded at run time, as in
/// `Blas`. The choice of kernel depends only on a product's shape and alignment, never on timings
/// or earlier products, so that a resumed run has the same bits.
class BlasLt {
 public:
  /// Throws `Unavailable` if the library can't be loaded.
  BlasLt(Device& device, cudaStream_t stream);
  ~BlasLt();

  /// Queues a product. `op` may have a bias only if c is bfloat16.
  void multiply(const Matmul& op);

 private:
  class Handle;  // This keeps cuBLASLt's large headers out of the back end.
  std::unique_ptr<Handle> handle_;
};

}  // namespace fermata::kernels::cuda
