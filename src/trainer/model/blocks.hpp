// This file declares the Transformer's sublayers: self-attention, cross-attention and feed-forward.

#pragma once

#include <memory>
#include <string>

#include "trainer/model/pass.hpp"

namespace fermata::trainer {

/// The main computation of a sublayer, without the dropout, residual and norm around it.
class Block {
 public:
  virtual ~Block() = default;

  /// Returns the result in new memory. `lastBias` isn't added yet: the next operation adds it.
  virtual Matrix forward(const Pass& pass, const Matrix& x) = 0;
  virtual const Parameter& lastBias() const = 0;
  /// Sets `dx`, or adds to it if `accumulate` is true. `dx` may be `dy`.
  virtual void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) = 0;
  /// Frees the keys and values that searches have cached.
  virtual void clearCache() {}
};

std::unique_ptr<Block> makeSelfAttention(LayerContext& context, const std::string& prefix);
/// Creates attention over the encoder's output, `Pass::memory`. The `topmost` block sets the
/// gradient of that output, and the others add to it.
std::unique_ptr<Block> makeCrossAttention(LayerContext& context, const std::string& prefix,
                                          bool topmost);
std::unique_ptr<Block> makeFeedForward(LayerContext& context, const std::string& prefix);

}  // namespace fermata::trainer
