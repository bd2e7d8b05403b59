#pragma once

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
  /// Overwrites `dy`.
  void backward(const Pass& pass, const Matrix& dy);
  /// Frees what searches have cached.
  void forget();

 private:
  std::string name_;
  const Parameter& embeddings_;
  bool topAddsEmbeddings_;
  DropoutSite embeddingDropout_{};  // If it is done as they are looked up.
  kernels::Embed embed_{};
  std::vector<std::unique_ptr<Block>> blocks_;
  std::vector<ResidualConnection> connections_;  // One more than there are blocks.
};

}  // namespace fermata::trainer
