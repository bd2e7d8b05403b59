#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/operations.hpp"

namespace fermata::kernels::cuda {

class Device;

/// cuBLAS, on one stream. It is loaded here, not linked: that would cost every start 200 MB, and
/// keep the program from starting on a machine without it.
///
/// With a handle to each stream, its bits repeat on one kind of card and one release of it, given
/// the same shapes at the same offsets from a multiple of 256 bytes.
class Blas {
 public:
  /// Throws `Unavailable` if the library can't be loaded.
  Blas(Device& device, cudaStream_t stream, bool fp16);
  ~Blas();

  /// Queues a product of float32. It takes no bias.
  void multiply(const Matmul& op);

 private:
  struct Handle;  // Keeps cuBLAS's large headers out of the kernels.
  std::unique_ptr<Handle> handle_;
  bool fp16_;
};

}  // namespace fermata::kernels::cuda
