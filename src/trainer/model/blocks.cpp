#include "trainer/model/blocks.hpp"

#include <utility>

#include "trainer/model/linear.hpp"
#include "trainer/model/row_cache.hpp"

namespace fermata::trainer {
namespace {

using kernels::Type;
constexpr Linear::Bias kBiasInProduct = Linear::Bias::InProduct;
constexpr Linear::Bias kBiasLater = Linear::Bias::LeftToNextOperation;

/// The part that self-attention and cross-attention share. It starts from the projected queries,
/// and from one matrix that has the keys beside the values.
class Attention : public Block {
 public:
  const Parameter* lastBias() const final { return &output_.bias(); }
  void clearCache() final { cache_ = {}; }

 protected:
  Attention(LayerContext& context, const std::string& prefix)
      : width_(context.config.width),
        heads_(context.config.heads),
        dropout_(context.newDropoutSite(context.regularisation.attentionDropout)),
        output_(context, prefix, "o", width_, width_, kBiasLater) {}

  Matrix attend(const Pass& pass, const Pairs& pairs, const Matrix& q, const Matrix& keyValues) {
    attend_ = {.offsets = pairs.offsets,
               .heads = heads_,
               .q = q,
               .k = keysOf(keyValues),
               .v = valuesOf(keyValues),
               .dropout = pass.dropout(dropout_, pairs.countBefore * heads_),
               .out = pass.arena.like(q)};
    weightCount_ = q.type == Type::Float32 ? pairs.count * heads_ : 0;
    attend_.weights = pass.arena.array<float>(weightCount_);
    if (q.type == Type::Bfloat16)
      attend_.logSums = pass.arena.array<float>(static_cast<std::size_t>(q.rows) * heads_);
    {
      const Arena::Scope scope(pass.arena);
      attend_.scratch = pass.arena.array<float>(weightCount_);
      pass.backend.launch(attend_);
    }
    return output_.forward(pass, attend_.out);
  }

  Matrix attendToHistory(const Pass& pass, const Matrix& q) {
    const std::size_t weights = static_cast<std::size_t>(q.rows) * heads_ * pass.history->length;
    const kernels::AttendToHistory op{.heads = heads_,
                                      .q = q,
                                      .k = keysOf(cache_.rows()),
                                      .v = valuesOf(cache_.rows()),
                                      .history = pass.history->rows,
                                      .length = pass.history->length,
                                      .scratch = pass.arena.array<float>(weights),
                                      .out = pass.arena.like(q)};
    pass.backend.launch(op);
    return output_.forward(pass, op.out);
  }

  struct Biases {
    const Parameter &q, &k, &v;
  };

  /// Computes `dQ` and `dKeyValues`. Call it after `attend`.
  void attendBackward(const Pass& pass, const Matrix& dy, const Matrix& dQ,
                      const Matrix& dKeyValues, const Biases& biases) {
    const Matrix dOut = pass.arena.like(attend_.out);
    output_.backward(pass, attend_.out, dy, dOut, /*accumulate=*/false);
    attend_.scratch = pass.arena.array<float>(weightCount_);
    pass.backend.launch(kernels::AttendBackward{
        attend_, dOut, dQ, keysOf(dKeyValues), valuesOf(dKeyValues), biases.q.gradient.floats(),
        biases.k.gradient.floats(), biases.v.gradient.floats()});
  }

  /// Returns the cache's rows for the keys and values of `x`, after its first `kept` rows.
  Matrix extendCache(const Pass& pass, int kept, const Matrix& x) {
    return cache_.extend(pass.backend, kept, {.rows = x.rows, .cols = 2 * width_, .type = x.type});
  }

  const kernels::Attend& lastAttention() const { return attend_; }

  const int width_;
  RowCache cache_;

 private:
  Matrix keysOf(const Matrix& both) const { return both.columnRange(0, width_); }
  Matrix valuesOf(const Matrix& both) const { return both.columnRange(width_, width_); }

  int heads_;
  DropoutSite dropout_;
  Linear output_;
  kernels::Attend attend_{};
  std::size_t weightCount_ = 0;
};

class SelfAttention final : public Attention {
 public:
  SelfAttention(LayerContext& context, const std::string& prefix)
      : Attention(context, prefix), qkv_(context, prefix, "qkv", width_, width_, kBiasInProduct) {}

  Matrix forward(const Pass& pass, const Matrix& x) override {
    if (pass.history) {
      const Matrix q = pass.arena.like(x);
      qkv_.project(pass, x, q);
      qkv_.project(pass, x, extendCache(pass, pass.history->cached, x), 1);
      return attendToHistory(pass, q);
    }
    x_ = x;
    const Matrix qkv = qkv_.forward(pass, x);
    return attend(pass, pass.selfPairs, qkv.columnRange(0, width_),
                  qkv.columnRange(width_, 2 * width_));
  }

  void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) override {
    const Matrix dQkv = pass.arena.matrix(dy.rows, 3 * width_, dy.type);
    attendBackward(pass, dy, dQkv.columnRange(0, width_), dQkv.columnRange(width_, 2 * width_),
                   {qkv_.bias(0), qkv_.bias(1), qkv_.bias(2)});
    qkv_.backward(pass, x_, dQkv, dx, accumulate);
  }

 private:
  Linear qkv_;
  Matrix x_;
};

class CrossAttention final : public Attention {
 public:
  CrossAttention(LayerContext& context, const std::string& prefix, CrossAttentionRole role)
      : Attention(context, prefix),
        query_(context, prefix, "q", width_, width_, kBiasInProduct),
        keyValues_(context, prefix, "kv", width_, width_, kBiasInProduct),
        role_(role) {}

  Matrix forward(const Pass& pass, const Matrix& x) override {
    x_ = x;
    const Matrix q = query_.forward(pass, x);
    if (!pass.history) {
      const Matrix y = attend(pass, pass.crossPairs, q, keyValues_.forward(pass, pass.memory));
      if (role_.aligns && pass.alignment.weights != nullptr)
        pass.backend.launch(kernels::HeadWeights{lastAttention(), pass.alignment.weights});
      return y;
    }
    if (pass.history->cached == 0)  // A search projects the source only in its first step.
      keyValues_.project(pass, pass.memory, extendCache(pass, 0, pass.memory));
    return attend(pass, pass.crossPairs, q, cache_.rows());
  }

  void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) override {
    const Matrix dQ = pass.arena.like(dy);
    const Matrix dKeyValues = pass.arena.matrix(pass.memory.rows, 2 * width_, dy.type);
    attendBackward(pass, dy, dQ, dKeyValues,
                   {query_.bias(), keyValues_.bias(0), keyValues_.bias(1)});
    if (role_.aligns && pass.alignment.links.starts != nullptr) guide(pass, dQ, dKeyValues);
    keyValues_.backward(pass, pass.memory, dKeyValues, pass.dMemory, !role_.topmost);
    query_.backward(pass, x_, dQ, dx, accumulate);
  }

 private:
  void guide(const Pass& pass, const Matrix& dQ, const Matrix& dKeyValues) const {
    const kernels::HeadWeights head{lastAttention(),
                                    pass.arena.array<float>(pass.crossPairs.count)};
    const kernels::AlignmentLoss op{
        .forward = head,
        .links = pass.alignment.links,
        .weight = pass.training->alignmentWeight,
        .losses = pass.arena.array<float>(dQ.rows),
        .dQ = dQ,
        .dK = dKeyValues,
        .addedToDQ = pass.arena.matrix(dQ.rows, width_ / head.attend.heads, Type::Float32)};
    pass.backend.launch(head);
    pass.backend.launch(op);
    pass.backend.launch(kernels::AddRows{op.addedToDQ, query_.bias().gradient.floats()});
    pass.backend.launch(kernels::AddTotal{op.losses, static_cast<std::size_t>(dQ.rows), false,
                                          pass.alignment.loss});
  }

  Linear query_, keyValues_;
  CrossAttentionRole role_;
  Matrix x_;
};

class Ssru final : public Block {
 public:
  Ssru(LayerContext& context, const std::string& prefix, int width)
      : project_(context, {prefix + "_W", prefix + "_Wf"}, width, width),
        gateBias_(context.parameters.declare(prefix + "_bf", 1, width, Initial::Zeros)) {}

  const Parameter* lastBias() const override { return nullptr; }
  void clearCache() override { cache_ = {}; }

  Matrix forward(const Pass& pass, const Matrix& x) override {
    x_ = x;
    recur_ = {.in = project_.forward(pass, x),
              .bias = gateBias_.value.floats(),
              .out = pass.arena.like(x)};
    if (pass.history) {
      recur_.sentences = x.rows;
      recur_.cells = cache_.extend(pass.backend, pass.history->cached, {nullptr, x.rows, x.cols});
      recur_.history = pass.history->rows;
      recur_.length = pass.history->length;
      recur_.past = cache_.rows();
    } else {
      recur_.sentences = pass.selfPairs.offsets.sentences;
      recur_.starts = pass.selfPairs.offsets.queryStarts;
      recur_.cells = pass.arena.matrix(x.rows, x.cols, Type::Float32);
    }
    pass.backend.launch(recur_);
    return recur_.out;
  }

  void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) override {
    const Matrix dIn = pass.arena.like(recur_.in);
    pass.backend.launch(kernels::SsruBackward{recur_, dy, dIn, gateBias_.gradient.floats()});
    project_.backward(pass, x_, dIn, dx, accumulate);
  }

 private:
  Linear project_;
  const Parameter& gateBias_;
  kernels::Ssru recur_{};
  RowCache cache_;
  Matrix x_;
};

// The rows after the activation function are the widest. In float32, where memory runs out first,
// the backward pass recomputes them. In bfloat16 they are kept, because recomputing them would be a
// tenth of all memory traffic.
class FeedForward final : public Block {
 public:
  FeedForward(LayerContext& context, const std::string& prefix, int hiddenWidth)
      : dropout_(context.newDropoutSite(context.regularisation.feedForwardDropout)),
        widen_(context, prefix, "1", context.config.width, hiddenWidth, kBiasLater),
        narrow_(context, prefix, "2", hiddenWidth, context.config.width, kBiasLater),
        activate_{.activation = context.config.activation} {}

  const Parameter* lastBias() const override { return &narrow_.bias(); }

  Matrix forward(const Pass& pass, const Matrix& x) override {
    x_ = x;
    activate_.in = widen_.forward(pass, x);
    activate_.bias = widen_.bias().value.floats();
    activate_.dropout = pass.dropout(dropout_, pass.rowsBefore * activate_.in.cols);
    const Matrix y = pass.arena.like(x);
    std::optional<Arena::Scope> scope;
    if (!keepsActivated(pass)) scope.emplace(pass.arena);
    activate(pass);
    narrow_.project(pass, activate_.out, y);
    return y;
  }

  void backward(const Pass& pass, const Matrix& dy, const Matrix& dx, bool accumulate) override {
    if (!keepsActivated(pass)) activate(pass);
    const Matrix dHidden = pass.arena.like(activate_.in);
    narrow_.backward(pass, activate_.out, dy, dHidden, /*accumulate=*/false);
    pass.backend.launch(
        kernels::ActivateBackward{activate_, dHidden, widen_.bias().gradient.floats()});
    widen_.backward(pass, x_, dHidden, dx, accumulate);
  }

 private:
  static bool keepsActivated(const Pass& pass) {
    return pass.training && pass.precision == Type::Bfloat16;
  }

  void activate(const Pass& pass) {
    activate_.out = pass.arena.like(activate_.in);
    pass.backend.launch(activate_);
  }

  DropoutSite dropout_;
  Linear widen_, narrow_;
  kernels::Activate activate_;
  Matrix x_;
};

}  // namespace

std::unique_ptr<Block> makeSelfAttention(LayerContext& context, const std::string& prefix) {
  return std::make_unique<SelfAttention>(context, prefix);
}

std::unique_ptr<Block> makeSsru(LayerContext& context, const std::string& prefix) {
  return std::make_unique<Ssru>(context, prefix, context.config.width);
}

std::unique_ptr<Block> makeCrossAttention(LayerContext& context, const std::string& prefix,
                                          CrossAttentionRole role) {
  return std::make_unique<CrossAttention>(context, prefix, role);
}

std::unique_ptr<Block> makeFeedForward(LayerContext& context, const std::string& prefix,
                                       int hiddenWidth) {
  return std::make_unique<FeedForward>(context, prefix, hiddenWidth);
}

}  // namespace fermata::trainer
