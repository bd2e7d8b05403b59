// This file declares the Transformer's sublayers: self-attention, SSRU, cross-attention and
// feed-forward.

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
  /// Returns null if the block has no such bias.
  virtual const Parameter* lastBias() const = 0;
  /// Sets `dx`, or adds to it if `accumulate` is true. `dx` may be `dy`.
  virtual void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) = 0;
  /// Frees the keys and values that searches have cached.
  virtual void clearCache() {}
};

std::unique_ptr<Block> makeSelfAttention(LayerContext& context, const std::string& prefix);
/// Creates a simpler simple recurrent unit, which a decoder may have in place of self-attention.
std::unique_ptr<Block> makeSsru(LayerContext& context, const std::string& prefix);

struct CrossAttentionRole {
  bool topmost;  ///< This block sets the gradient of `Pass::memory`, and the others add to it.
  bool aligns;   ///< This block serves `Pass::alignment`.
};
/// Creates attention over the encoder's output, `Pass::memory`.
std::unique_ptr<Block> makeCrossAttention(LayerContext& context, const std::string& prefix,
                                          CrossAttentionRole role);
std::unique_ptr<Block> makeFeedForward(LayerContext& context, const std::string& prefix,
                                       int hiddenWidth);

}  // namespace fermata::trainer
