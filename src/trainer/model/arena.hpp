#pragma once

#include <cstddef>
#include <vector>

#include "kernels/backend.hpp"

namespace fermata::trainer {

/// The memory of one pass, handed out from one block like a stack. What doesn't fit is allocated on
/// its own, and the block has grown by the next pass: only a batch larger than all before
/// allocates.
class Arena {
 public:
  /// The block grows by one part in this many beyond what is needed.
  static constexpr std::size_t kHeadroom = 16;
  /// What a pass may need, if the block is to stay within `bytes`.
  static std::size_t usableOf(std::size_t bytes) { return bytes / (kHeadroom + 1) * kHeadroom; }

  explicit Arena(kernels::Backend& backend) : backend_(backend) {}

  /// Takes back everything, for a new pass that will need about `expected` bytes.
  void reset(std::size_t expected = 0);

  /// Gives all memory back to the back end.
  void release();

  /// Uninitialised.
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

  /// Takes back, when it ends, all that was handed out while it lived.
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
  std::size_t used_ = 0;  // Counts the extras too.
  std::size_t peak_ = 0;
};

}  // namespace fermata::trainer
