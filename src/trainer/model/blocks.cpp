#include "trainer/model/blocks.hpp"

#include <utility>

#include "trainer/model/linear.hpp"

namespace fermata::trainer {
namespace {

/// Keys or values that the steps of a search share. The memory serves the next search too.
class RowCache {
 public:
  /// Makes room for `more` rows after the first `kept`, and returns those.
  Matrix extend(const Pass& pass, int kept, int more, int cols) {
    const Matrix old{memory_.data(), kept, cols};
    rows_ = {memory_.data(), kept + more, cols};
    if (rows_.size() > memory_.size()) {
      kernels::Buffer<float> larger(pass.backend, 2 * rows_.size());
      rows_.data = larger.data();
      if (kept > 0) pass.backend.launch(kernels::copyOf(old, rows_.rowRange(0, kept)));
      memory_ = std::move(larger);
    }
    return rows_.rowRange(kept, more);
  }

  const Matrix& rows() const { return rows_; }

 private:
  kernels::Buffer<float> memory_;
  Matrix rows_;
};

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
    if (pass.history) cache(pass, attended);
    if (pass.history && !cross_) return output_.forward(pass, attendToHistory(pass, x));
    attend_ = {.pairing = pairs(pass).pairing,
               .heads = heads_,
               .q = query_.forward(pass, x),
               .k = pass.history ? keys_.rows() : key_.forward(pass, attended),
               .v = pass.history ? values_.rows() : value_.forward(pass, attended),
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

  void forget() override {
    keys_ = {};
    values_ = {};
  }

 private:
  /// The source's keys and values are made once, and the target's a step at a time.
  void cache(const Pass& pass, const Matrix& attended) {
    const int kept = pass.history->cached;
    if (cross_ && kept > 0) return;
    key_.project(pass, attended, keys_.extend(pass, kept, attended.rows, attended.cols));
    value_.project(pass, attended, values_.extend(pass, kept, attended.rows, attended.cols));
  }

  Matrix attendToHistory(const Pass& pass, const Matrix& x) {
    const std::size_t weights = static_cast<std::size_t>(x.rows) * heads_ * pass.history->length;
    const kernels::AttendToHistory op{.heads = heads_,
                                      .q = query_.forward(pass, x),
                                      .k = keys_.rows(),
                                      .v = values_.rows(),
                                      .history = pass.history->rows,
                                      .length = pass.history->length,
                                      .scratch = pass.arena.array<float>(weights),
                                      .out = pass.arena.like(x)};
    pass.backend.launch(op);
    return op.out;
  }

  const Pairs& pairs(const Pass& pass) const { return cross_ ? pass.crossPairs : pass.selfPairs; }
  float* newWeights(const Pass& pass) const {
    return pass.arena.array<float>(pairs(pass).count * heads_);
  }

  bool cross_;
  int heads_;
  DropoutSite dropout_;
  Linear query_, key_, value_, output_;
  kernels::Attend attend_{};
  RowCache keys_, values_;
};

class FeedForward final : public Block {
 public:
  FeedForward(Blueprint& blueprint, const std::string& prefix, const ModelConfig& config)
      : dropout_(blueprint.newDropoutSite(blueprint.regularisation.feedForwardDropout)),
        widen_(blueprint, prefix, "1", config.width, config.feedForwardWidth),
        narrow_(blueprint, prefix, "2", config.feedForwardWidth, config.width),
        activate_{.activation = config.activation} {}

  // The activated rows are the widest, and quick to compute, so they are not kept.
  Matrix forward(const Pass& pass, const Matrix& x) override {
    activate_.in = widen_.forward(pass, x);
    activate_.dropout = pass.dropout(dropout_, pass.rowsBefore * activate_.in.cols);
    const Matrix y = pass.arena.like(x);
    const Arena::Scope scope(pass.arena);
    narrow_.project(pass, activated(pass), y);
    return y;
  }

  Matrix backward(const Pass& pass, const Matrix& dy) override {
    const Matrix dHidden = pass.arena.like(activate_.in);
    narrow_.backward(pass, activated(pass), dy, dHidden);
    pass.backend.launch(kernels::ActivateBackward{activate_, dHidden});
    return widen_.backward(pass, dHidden);
  }

 private:
  Matrix activated(const Pass& pass) {
    activate_.out = pass.arena.like(activate_.in);
    pass.backend.launch(activate_);
    return activate_.out;
  }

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
