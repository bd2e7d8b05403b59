#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/operations.hpp"

namespace fermata::kernels::cuda {

class Device;

/// cuBLASLt, for products of bfloat16, on one stream and with a workspace of its own. It is loaded
/// as `Blas` is. The kernel that it uses follows from a product's shape and alignment alone, never
/// from timings or from earlier products, so that a resumed run has the same bits.
class BlasLt {
 public:
  /// Throws `Unavailable` if the library can't be loaded.
  BlasLt(Device& device, cudaStream_t stream);
  ~BlasLt();

  /// Queues it. It takes a bias only if c is bfloat16.
  void multiply(const Matmul& op);

 private:
  class Handle;  // Keeps cuBLASLt's large headers out of the back end.
  std::unique_ptr<Handle> handle_;
};

}  // namespace fermata::kernels::cuda
