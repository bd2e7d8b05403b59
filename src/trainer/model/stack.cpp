#include "trainer/model/stack.hpp"

#include <cmath>
#include <utility>

namespace fermata::trainer {
namespace {

/// to = a + b, where b may be null. `to` may be either of them.
void sumInto(const Pass& pass, const Matrix& to, Matrix a, Matrix b) {
  if (b.data == to.data) std::swap(a, b);
  pass.backend.launch(kernels::DropAndAdd{a, {}, b.data, to});
}

}  // namespace

Stack::Stack(Blueprint& blueprint, Kind kind)
    : name_(kind == Kind::Encoder ? "encoder" : "decoder"),
      embeddings_(blueprint.parameters.declare(
          blueprint.config.sharesEmbeddings() ? "Wemb" : name_ + "_Wemb",
          kind == Kind::Encoder ? blueprint.config.sourceVocabulary
                                : blueprint.config.targetVocabulary,
          blueprint.config.width, Initial::Embedding)),
      embeddingScale_(std::sqrt(static_cast<float>(blueprint.config.width))),
      afterEmbedding_(blueprint, blueprint.config.postprocessEmbedding, name_ + "_emb", "_pre"),
      top_(blueprint, blueprint.config.postprocessTop, name_ + "_top", "") {
  const ModelConfig& config = blueprint.config;
  const int depth = kind == Kind::Encoder ? config.encoderDepth : config.decoderDepth;
  for (int number = 1; number <= depth; ++number) {
    const std::string layer = name_ + "_l" + std::to_string(number);
    addSublayer(blueprint, makeSelfAttention(blueprint, layer + "_self"), layer + "_self_Wo");
    if (kind == Kind::Decoder) {
      addSublayer(blueprint, makeCrossAttention(blueprint, layer + "_context"),
                  layer + "_context_Wo");
    }
    addSublayer(blueprint, makeFeedForward(blueprint, layer + "_ffn"), layer + "_ffn_ffn");
  }
}

void Stack::addSublayer(Blueprint& blueprint, std::unique_ptr<Block> block,
                        const std::string& normPrefix) {
  sublayers_.push_back({SublayerSteps(blueprint, blueprint.config.preprocess, normPrefix, "_pre"),
                        std::move(block),
                        SublayerSteps(blueprint, blueprint.config.postprocess, normPrefix, "")});
}

Matrix Stack::forward(const Pass& pass) {
  const Matrix embedded = pass.arena.matrix(pass.rows, embeddings_.value.cols);
  pass.backend.launch(kernels::Embed{embeddings_.value, pass.tokens,
                                     embeddingScale_ * pass.embeddingGain, pass.positionSignals,
                                     pass.positions, embedded});

  Matrix x = afterEmbedding_.forward(pass, embedded);
  for (Sublayer& sublayer : sublayers_) {
    const Matrix result = sublayer.block->forward(pass, sublayer.before.forward(pass, x));
    x = sublayer.after.consume(pass, result, x);
  }
  return top_.forward(pass, x, embedded);
}

void Stack::forget() {
  for (Sublayer& sublayer : sublayers_) sublayer.block->forget();
}

void Stack::backward(const Pass& pass, const Matrix& dy) {
  const Arena::Scope scope(pass.arena);
  const SublayerSteps::Gradients top = top_.backward(pass, dy);

  // The gradient of the residual stream is carried down in one matrix. All else is temporary.
  const Matrix dx = pass.arena.like(dy);
  sumInto(pass, dx, top.x, {});
  for (auto sublayer = sublayers_.rbegin(); sublayer != sublayers_.rend(); ++sublayer) {
    const Arena::Scope temporaries(pass.arena);
    const SublayerSteps::Gradients after = sublayer->after.backward(pass, dx);
    const Matrix dBlock = sublayer->block->backward(pass, after.x);
    sumInto(pass, dx, sublayer->before.backward(pass, dBlock).x, after.residual);
  }
  sumInto(pass, dx, afterEmbedding_.backward(pass, dx).x, top.residual);
  pass.backend.launch(kernels::EmbedBackward{dx, pass.tokens, embeddingScale_ * pass.embeddingGain,
                                             embeddings_.gradient});
}

}  // namespace fermata::trainer
