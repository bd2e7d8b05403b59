#pragma once

#include <vector>

#include "kernels/cpu/memory.hpp"
#include "kernels/cpu/product.hpp"

namespace fermata::kernels::cpu {

/// One thread's way to the matrix library. libxsmm's products are quick only on operands that stay
/// in the cache, so this copies those that wouldn't, and asks for one small cell of c at a time.
///
/// A product may be cut anywhere between cells without changing any call, or so any bit.
class alignas(64) Multiplier {
 public:
  static constexpr int kCellRows = 12;

  /// A block is the part of a product that is copied at once.
  static constexpr int kBlockRows = 8 * kCellRows;
  static constexpr int kBlockDepth = 1024;
  static int blockCols(int depth) { return depth <= kBlockDepth / 4 ? 512 : 256; }

  /// With no `cellCols`, it uses OpenBLAS instead.
  explicit Multiplier(int cellCols);

  int cellCols() const { return cellCols_; }
  bool usesBlas() const { return cellCols_ == 0; }

  void multiply(const Product& product);

  /// Only with cells. It keeps its copy of b for the next block, until `forget` is called.
  void multiplyBlock(const Product& block);
  void forget() { copied_ = {}; }

 private:
  void copyB(const Product& step, float* to) const;
  void copyA(const Product& step) const;
  /// With no copy, it reads b in place.
  void multiplyStep(const Product& step, const float* copyOfB) const;

  int cellCols_;
  Memory memory_;
  Product copied_{};  // The block whose b is in memory.
};

/// One for each thread of a team.
using Multipliers = std::vector<Multiplier>;

/// Throws `InputError` if the library that the environment asks for can't be used.
Multipliers makeMultipliers(int threads);

}  // namespace fermata::kernels::cpu
