// This file allocates the activations of a pass, so that a typical step allocates no device memory.

#pragma once

#include <cstddef>
#include <vector>

#include "kernels/backend.hpp"

namespace fermata::trainer {

/// Hands out the memory of one pass from a single block, like a stack. Whatever doesn't fit is
/// allocated separately, and the block grows before the next pass. So only a batch that is larger
/// than all earlier ones allocates.
class Arena {
 public:
  /// When the block grows, it gets 1 / `kHeadroom` more than is needed.
  static constexpr std::size_t kHeadroom = 16;
  /// Returns how much a pass may use if the block must stay within `bytes`.
  static std::size_t usableOf(std::size_t bytes) { return bytes / (kHeadroom + 1) * kHeadroom; }

  explicit Arena(kernels::Backend& backend) : backend_(backend) {}

  /// Makes all memory available again, for a new pass that will need about `expected` bytes.
  void reset(std::size_t expected = 0);

  /// Gives all memory back to the back end.
  void release();

  /// Returns uninitialised memory for `size` elements.
  template <class T>
  T* array(std::size_t size) {
    return static_cast<T*>(take(size * sizeof(T)));
  }
  kernels::Matrix matrix(int rows, int cols, kernels::Type type) {
    kernels::Matrix made{nullptr, rows, cols, cols, type};
    made.data = take(made.bytes());
    return made;
  }
  kernels::Matrix like(const kernels::Matrix& other) {
    return matrix(other.rows, other.cols, other.type);
  }

  /// When a scope ends, the arena reclaims all memory that it handed out during the scope.
  class Scope {
   public:
    explicit Scope(Arena& arena)
        : arena_(arena), used_(arena.used_), extras_(arena.extras_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      arena_.used_ = used_;
      arena_.extras_.resize(extras_);
    }

   private:
    Arena& arena_;
    std::size_t used_;
    std::size_t extras_;
  };

 private:
  void* take(std::size_t bytes);

  kernels::Backend& backend_;
  kernels::Buffer<std::byte> block_;
  std::vector<kernels::Buffer<std::byte>> extras_;
  std::size_t used_ = 0;  // This includes the bytes in `extras_`.
  std::size_t peak_ = 0;
};

}  // namespace fermata::trainer
