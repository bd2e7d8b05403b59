#pragma once

#include <memory>
#include <string>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// The heart of a sublayer, without the dropout, residual and norm around it.
class Block {
 public:
  virtual ~Block() = default;
  virtual Matrix forward(const Pass& pass, const Matrix& x) = 0;
  /// Returns the gradient of x, in new memory.
  virtual Matrix backward(const Pass& pass, const Matrix& dy) = 0;
  /// Frees what searches have cached.
  virtual void forget() {}
};

std::unique_ptr<Block> makeSelfAttention(Blueprint& blueprint, const std::string& prefix);
/// Attends to the pass's memory, and adds to its gradient.
std::unique_ptr<Block> makeCrossAttention(Blueprint& blueprint, const std::string& prefix);
std::unique_ptr<Block> makeFeedForward(Blueprint& blueprint, const std::string& prefix);

}  // namespace fermata::trainer
