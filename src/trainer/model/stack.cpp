#include "trainer/model/stack.hpp"

#include <cmath>
#include <utility>

namespace fermata::trainer {

// Dropout sites are numbered in the order of construction, and a saved run's masks depend on that.
Stack::Stack(LayerContext& context, Kind kind)
    : name_(kind == Kind::Encoder ? "encoder" : "decoder"),
      embeddings_(context.parameters.declare(
          context.config.sharesEmbeddings() ? "Wemb" : name_ + "_Wemb",
          kind == Kind::Encoder ? context.config.sourceVocabulary : context.config.targetVocabulary,
          context.config.width, Initial::Embedding)),
      topAddsEmbeddings_(context.config.postprocessTop.find('a') != std::string::npos) {
  const ModelConfig& config = context.config;
  SublayerSteps after(context, config.postprocessEmbedding, name_ + "_emb", "_pre");
  const SublayerSteps top(context, config.postprocessTop, name_ + "_top", "");
  if (after.letters.starts_with('d') && !topAddsEmbeddings_) {
    embeddingDropout_ = after.dropout;
    after.letters.erase(0, 1);
  }

  declared_.push_back(context.parameters.declared());
  // The two names are those of the norms before and after the block.
  const auto add = [&](std::unique_ptr<Block> block, const std::string& beforeName,
                       const std::string& afterName) {
    blocks_.push_back(std::move(block));
    declared_.push_back(context.parameters.declared());
    connections_.emplace_back(after, SublayerSteps(context, config.preprocess, beforeName, "_pre"),
                              ResidualConnection::Next::Block);
    after = SublayerSteps(context, config.postprocess, afterName, "");
  };
  const bool decodes = kind == Kind::Decoder;
  const int depth = decodes ? config.decoderDepth : config.encoderDepth;
  const int aligning = config.alignmentLayer > 0 ? config.alignmentLayer : depth;
  const int hidden = decodes ? config.feedForwardWidthOfDecoder() : config.feedForwardWidth;
  context.tiesLayers = decodes && !config.tiedLayers.empty();
  for (int number = 1; number <= depth; ++number) {
    const std::string layer =
        name_ + "_l" + std::to_string(context.tiesLayers ? config.tiedLayers[number - 1] : number);
    if (decodes && config.ssruDecoder) {
      add(makeSsru(context, layer + "_rnn"), layer + "_rnn", layer + "_rnn_ffn");
    } else {
      add(makeSelfAttention(context, layer + "_self"), layer + "_self_Wo", layer + "_self_Wo");
    }
    if (decodes) {
      add(makeCrossAttention(context, layer + "_context", {number == depth, number == aligning}),
          layer + "_context_Wo", layer + "_context_Wo");
    }
    add(makeFeedForward(context, layer + "_ffn", hidden), layer + "_ffn_ffn", layer + "_ffn_ffn");
  }
  connections_.emplace_back(after, top, ResidualConnection::Next::Top);
}

Matrix Stack::forward(const Pass& pass) {
  const int width = embeddings_.value.cols;
  embed_ = {embeddings_.value.floats(),
            pass.tokens,
            std::sqrt(static_cast<float>(width)) * pass.wordDropout.gain(),
            pass.positionEncodings,
            pass.positions,
            pass.dropout(embeddingDropout_, pass.rowsBefore * width),
            pass.arena.matrix(pass.rows, width, pass.precision)};
  if (pass.wordDropout.active())
    pass.backend.launch(kernels::DropWords{pass.tokens, pass.rows, pass.wordDropout});
  pass.backend.launch(embed_);

  ResidualConnection::Bypass bypass{.embedded = topAddsEmbeddings_ ? embed_.out : Matrix{}};
  Matrix x = connections_[0].forward(pass, embed_.out, nullptr, bypass);
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    Block& block = *blocks_[i];
    x = connections_[i + 1].forward(pass, block.forward(pass, x), block.lastBias(), bypass);
  }
  return x;
}

void Stack::clearCache() {
  for (const auto& block : blocks_) block->clearCache();
}

std::vector<GradientRange> Stack::gradientsOfBlocks(const Parameters& parameters) const {
  std::vector<GradientRange> ranges;
  for (std::size_t i = blocks_.size(); i-- > 0;)
    ranges.push_back(parameters.setGradientsOf(declared_[i], declared_[i + 1]));
  return ranges;
}

// The gradient of each block's input is passed down in `dy`, or added to the residual's gradient if
// the input is the residual. All other memory is temporary.
void Stack::backward(const Pass& pass, const Matrix& dy, const std::function<void()>& afterBlock) {
  const Arena::Scope scope(pass.arena);
  ResidualConnection::Bypass bypass{pass.arena.like(dy),
                                    topAddsEmbeddings_ ? pass.arena.like(dy) : Matrix{}};
  Matrix dx = dy;
  for (std::size_t i = blocks_.size(); i-- > 0;) {
    const Arena::Scope temporaries(pass.arena);
    Block& block = *blocks_[i];
    const Matrix dResult = connections_[i + 1].backward(pass, dx, block.lastBias(), bypass);
    const bool joins = connections_[i].outputIsResidual() && std::exchange(bypass.pending, false);
    dx = joins ? bypass.residual : dy;
    block.backward(pass, dResult, dx, joins);
    afterBlock();
  }
  dx = connections_[0].backward(pass, dx, nullptr, bypass);
  if (topAddsEmbeddings_)
    pass.backend.launch(kernels::DropAndAdd{.in = dx, .addend = bypass.embedded, .out = dx});
  pass.backend.launch(kernels::EmbedBackward{embed_, dx, embeddings_.gradient.floats(),
                                             pass.segments, pass.wordDropout.active()});
}

}  // namespace fermata::trainer
