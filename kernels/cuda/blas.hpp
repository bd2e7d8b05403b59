// This file wraps cuBLAS, which multiplies float32 matrices on a GPU.

#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/operations.hpp"

namespace fermata::kernels::cuda {

class Device;

/// Runs cuBLAS on one stream. The library is loaded at run time, because linking it would cost 200
/// MB at every start, and keep the program from starting on a machine without it.
///
/// With one handle for each stream, cuBLAS gives the same bits on the same kind of GPU and the same
/// release, provided that the shapes and the offsets from a 256-byte boundary are the same.
class Blas {
 public:
  /// Throws `Unavailable` if the library can't be loaded.
  Blas(Device& device, cudaStream_t stream, bool fp16);
  ~Blas();

  /// Queues a float32 product. `op` must not have a bias.
  void multiply(const Matmul& op);

 private:
  struct Handle;  // This keeps cuBLAS's large headers out of the kernels.
  std::unique_ptr<Handle> handle_;
  bool fp16_;
};

}  // namespace fermata::kernels::cuda
