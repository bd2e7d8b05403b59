// This file provides temporary device memory for kernels.

#pragma once

#include <cstddef>
#include <vector>

#include "kernels/cuda/handles.hpp"

namespace fermata::kernels::cuda {

/// Device memory for the partial results of one stream's operations. It grows by adding blocks, so
/// memory that is in use never moves, and growing never waits for the stream.
class Scratch {
 public:
  explicit Scratch(Device& device) : device_(device) {}

  /// Returns uninitialised memory, which is valid until `reset`.
  template <class T>
  T* array(std::size_t size) {
    return static_cast<T*>(take(size * sizeof(T)));
  }

  /// Makes all the memory available again. This is safe once the last kernel that uses it is
  /// queued.
  void reset() { current_ = used_ = 0; }

 private:
  struct Block {
    Memory memory;
    std::size_t bytes;
  };

  void* take(std::size_t bytes);

  Device& device_;
  std::vector<Block> blocks_;
  std::size_t capacity_ = 0;
  std::size_t current_ = 0;
  std::size_t used_ = 0;  // The bytes in use in the current block.
};

}  // namespace fermata::kernels::cuda
