#pragma once

#include <memory>
#include <string>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// The heart of a sublayer, without the dropout, residual and norm around it.
class Block {
 public:
  virtual ~Block() = default;

  /// Returns the result in new memory, still without `lastBias`: the step that follows adds that.
  virtual Matrix forward(const Pass& pass, const Matrix& x) = 0;
  virtual const Parameter& lastBias() const = 0;
  /// Sets `dx`, or adds to it. It may be `dy`.
  virtual void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) = 0;
  /// Frees what searches have cached.
  virtual void forget() {}
};

std::unique_ptr<Block> makeSelfAttention(LayerContext& context, const std::string& prefix);
/// Attends to the pass's memory. The `topmost` sets the memory's gradient, and the others add to
/// it.
std::unique_ptr<Block> makeCrossAttention(LayerContext& context, const std::string& prefix,
                                          bool topmost);
std::unique_ptr<Block> makeFeedForward(LayerContext& context, const std::string& prefix);

}  // namespace fermata::trainer
