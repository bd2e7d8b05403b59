// This file assembles blocks into an encoder or a decoder.

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/model/blocks.hpp"
#include "trainer/model/residual_connection.hpp"

namespace fermata::trainer {

/// The encoder or the decoder: embeddings, then blocks, with a connection before and after each.
class Stack {
 public:
  enum class Kind { Encoder, Decoder };

  Stack(LayerContext& context, Kind kind);

  const Parameter& embeddings() const { return embeddings_; }

  Matrix forward(const Pass& pass);
  /// Runs the backward pass, and overwrites `dy`. It calls `afterBlock` after each block.
  void backward(const Pass& pass, const Matrix& dy, const std::function<void()>& afterBlock);
  /// Returns the gradients that each block's backward pass sets, in the order of that pass. Nothing
  /// later in the pass touches them.
  std::vector<GradientRange> gradientsOfBlocks(const Parameters& parameters) const;
  /// Frees the keys and values that searches have cached.
  void clearCache();

 private:
  std::string name_;
  const Parameter& embeddings_;
  bool topAddsEmbeddings_;
  DropoutSite embeddingDropout_{};  // This is set if dropout is fused with the lookup.
  kernels::Embed embed_{};
  std::vector<std::unique_ptr<Block>> blocks_;
  // The number of declared tensors before the first block, and after each.
  std::vector<std::size_t> declared_;
  // There is one more connection than there are blocks.
  std::vector<ResidualConnection> connections_;
};

}  // namespace fermata::trainer
