#include "trainer/model/blocks.hpp"

#include "trainer/model/linear.hpp"

namespace fermata::trainer {
namespace {

class Attention final : public Block {
 public:
  Attention(Blueprint& blueprint, const std::string& prefix, int width, bool cross)
      : cross_(cross),
        heads_(blueprint.config.heads),
        dropout_(blueprint.newDropoutSite(blueprint.regularisation.attentionDropout)),
        query_(blueprint, prefix, "q", width, width),
        key_(blueprint, prefix, "k", width, width),
        value_(blueprint, prefix, "v", width, width),
        output_(blueprint, prefix, "o", width, width) {}

  Matrix forward(const Pass& pass, const Matrix& x) override {
    const Matrix& attended = cross_ ? pass.memory : x;
    attend_ = {.pairing = pairs(pass).pairing,
               .heads = heads_,
               .q = query_.forward(pass, x),
               .k = key_.forward(pass, attended),
               .v = value_.forward(pass, attended),
               .dropout = pass.dropout(dropout_, pairs(pass).countBefore * heads_),
               .weights = newWeights(pass),
               .out = pass.arena.like(x)};
    {
      const Arena::Scope scope(pass.arena);
      attend_.scratch = newWeights(pass);
      pass.backend.launch(attend_);
    }
    return output_.forward(pass, attend_.out);
  }

  Matrix backward(const Pass& pass, const Matrix& dy) override {
    attend_.scratch = newWeights(pass);
    const kernels::AttendBackward op{attend_, output_.backward(pass, dy),
                                     pass.arena.like(attend_.q), pass.arena.like(attend_.k),
                                     pass.arena.like(attend_.v)};
    pass.backend.launch(op);

    const Matrix dx = query_.backward(pass, op.dQ);
    const Matrix& dAttended = cross_ ? pass.dMemory : dx;
    key_.backwardAdding(pass, op.dK, dAttended);
    value_.backwardAdding(pass, op.dV, dAttended);
    return dx;
  }

 private:
  const Pairs& pairs(const Pass& pass) const { return cross_ ? pass.crossPairs : pass.selfPairs; }
  float* newWeights(const Pass& pass) const {
    return pass.arena.array<float>(pairs(pass).count * heads_);
  }

  bool cross_;
  int heads_;
  DropoutSite dropout_;
  Linear query_, key_, value_, output_;
  kernels::Attend attend_{};
};

class FeedForward final : public Block {
 public:
  FeedForward(Blueprint& blueprint, const std::string& prefix, const ModelConfig& config)
      : dropout_(blueprint.newDropoutSite(blueprint.regularisation.feedForwardDropout)),
        widen_(blueprint, prefix, "1", config.width, config.feedForwardWidth),
        narrow_(blueprint, prefix, "2", config.feedForwardWidth, config.width),
        activate_{.activation = config.activation} {}

  Matrix forward(const Pass& pass, const Matrix& x) override {
    activate_.in = widen_.forward(pass, x);
    activate_.dropout = pass.dropout(dropout_, pass.rowsBefore * activate_.in.cols);
    activate_.out = pass.arena.like(activate_.in);
    pass.backend.launch(activate_);
    return narrow_.forward(pass, activate_.out);
  }

  Matrix backward(const Pass& pass, const Matrix& dy) override {
    const Matrix dHidden = narrow_.backward(pass, dy);
    pass.backend.launch(kernels::ActivateBackward{activate_, dHidden});
    return widen_.backward(pass, dHidden);
  }

 private:
  DropoutSite dropout_;
  Linear widen_, narrow_;
  kernels::Activate activate_;
};

}  // namespace

std::unique_ptr<Block> makeSelfAttention(Blueprint& blueprint, const std::string& prefix) {
  return std::make_unique<Attention>(blueprint, prefix, blueprint.config.width, /*cross=*/false);
}

std::unique_ptr<Block> makeCrossAttention(Blueprint& blueprint, const std::string& prefix) {
  return std::make_unique<Attention>(blueprint, prefix, blueprint.config.width, /*cross=*/true);
}

std::unique_ptr<Block> makeFeedForward(Blueprint& blueprint, const std::string& prefix) {
  return std::make_unique<FeedForward>(blueprint, prefix, blueprint.config);
}

}  // namespace fermata::trainer
