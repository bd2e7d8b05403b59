#pragma once

#include <cstddef>
#include <vector>

#include "kernels/cuda/handles.hpp"

namespace fermata::kernels::cuda {

/// Device memory for the partial results of one stream's operations. It grows by adding blocks, so
/// that what it has handed out stays in place, and it never has to wait for the stream.
class Scratch {
 public:
  explicit Scratch(Device& device) : device_(device) {}

  /// Uninitialised, and valid until `reset`.
  template <class T>
  T* array(std::size_t size) {
    return static_cast<T*>(take(size * sizeof(T)));
  }

  /// Takes all back. That is safe once the last kernel to use it is queued.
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
  std::size_t used_ = 0;  // Of the current block.
};

}  // namespace fermata::kernels::cuda
