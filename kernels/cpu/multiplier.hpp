// This file declares the per-thread object through which CPU kernels multiply matrices.

#pragma once

#include <vector>

#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/product.hpp"

namespace fermata::kernels::cpu {

/// Multiplies matrices on one thread. libxsmm is fast only on operands that stay in the cache, so
/// this class copies (packs) those that wouldn't, and computes one cell of c at a time.
///
/// A product may be split anywhere between cells. That changes no call of libxsmm, and so no bit.
class alignas(64) Multiplier {
 public:
  /// A cell (a micro-tile) is the part of c that one libxsmm kernel computes in registers.
  static constexpr int kCellRows = 12;

  /// A block is the part of a product that is copied at once.
  static constexpr int kBlockRows = 8 * kCellRows;
  static constexpr int kBlockDepth = 1024;
  static int blockCols(int depth) { return depth <= kBlockDepth / 4 ? 512 : 256; }

  /// If `cellCols` is 0, the multiplier uses OpenBLAS instead of libxsmm.
  explicit Multiplier(int cellCols);

  int cellCols() const { return cellCols_; }
  bool usesBlas() const { return cellCols_ == 0; }

  void multiply(const Product& product);

  /// Computes one block with libxsmm, so `usesBlas` must be false. The copy of b is kept for the
  /// next block, until `clearCopy` is called.
  void multiplyBlock(const Product& block);
  void clearCopy() { copied_ = {}; }

 private:
  void copyB(const Product& step, float* to) const;
  void copyA(const Product& step) const;
  /// If `copyOfB` is null, this reads b in place.
  void multiplyStep(const Product& step, const float* copyOfB) const;

  int cellCols_;
  Memory memory_;
  Product copied_{};  // The block whose b is currently packed in `memory_`.
};

/// There is one multiplier for each thread of a `ThreadPool`.
using Multipliers = std::vector<Multiplier>;

/// Throws `InputError` if the library that FERMATA_MATRIX_LIBRARY asks for can't be used.
Multipliers makeMultipliers(int threads);

}  // namespace fermata::kernels::cpu
