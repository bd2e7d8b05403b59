#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trainer/model/blocks.hpp"
#include "trainer/model/sublayer_steps.hpp"

namespace fermata::trainer {

/// The encoder or the decoder: embeddings, then layers of sublayers.
class Stack {
 public:
  enum class Kind { Encoder, Decoder };

  Stack(Blueprint& blueprint, Kind kind);

  const Parameter& embeddings() const { return embeddings_; }

  Matrix forward(const Pass& pass);
  void backward(const Pass& pass, const Matrix& dy);
  /// Frees what searches have cached.
  void forget();

 private:
  /// y = after(block(before(x)), residual x)
  struct Sublayer {
    SublayerSteps before;
    std::unique_ptr<Block> block;
    SublayerSteps after;
  };

  void addSublayer(Blueprint& blueprint, std::unique_ptr<Block> block,
                   const std::string& normPrefix);

  std::string name_;
  const Parameter& embeddings_;
  float embeddingScale_;
  SublayerSteps afterEmbedding_;
  std::vector<Sublayer> sublayers_;
  SublayerSteps top_;
};

}  // namespace fermata::trainer
