#include "trainer/model/transformer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "support/in_process.hpp"
#include "trainer/model/footprint.hpp"

namespace fermata::trainer {
namespace {

constexpr Regularisation kAllOn{0.1, 0.1, 0.1, 0.1, 0.2, 0.2};
const ModelConfig kSmall{11, 11, 8, 12, 2, 2, 2};

std::vector<float> fetch(kernels::Backend& backend, const float* data, std::size_t size) {
  std::vector<float> values(size);
  backend.download(data, std::as_writable_bytes(std::span(values)));
  return values;
}

/// A model with random weights, the norms' and biases too, and random sentences for it.
class Rig {
 public:
  Rig(const ModelConfig& config, int sentences, int threads = 1)
      : backend_(threads, {}), model_(backend_, config, kAllOn), weights(parameters().size()) {
    std::mt19937 random(1);
    for (float& weight : weights) weight = std::uniform_real_distribution(-0.5F, 0.5F)(random);
    for (int i = 0; i < 2 * sentences; ++i) {
      auto& sentence = tokens_.emplace_back(i == 0 ? 1 : 1 + random() % 6);
      const int size = i % 2 == 0 ? config.sourceVocabulary : config.targetVocabulary;
      for (Token& token : sentence) token = static_cast<Token>(random() % size);
    }
    for (std::size_t i = 0; i < tokens_.size(); i += 2)
      pairs_.push_back({tokens_[i], tokens_[i + 1]});
  }

  const Parameters& parameters() { return model_.parameters(); }

  BatchResult compute(int slices = 1, std::uint64_t update = 3) {
    backend_.upload(std::as_bytes(std::span(weights)), parameters().values());
    return model_.computeGradients(packBatch(pairs_, slices, {}).slices, {1, update});
  }

  std::vector<float> gradients() {
    return fetch(backend_, parameters().gradients(), weights.size());
  }

  /// The slope of the loss along one weight, by central differences.
  double slope(std::size_t index, float step) {
    const float original = weights[index];
    weights[index] = original + step;
    const double above = compute().loss;
    weights[index] = original - step;
    const double below = compute().loss;
    weights[index] = original;
    return (above - below) / (2 * step);
  }

 private:
  test::WatchedBackend backend_;
  Transformer model_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<SentencePair> pairs_;

 public:
  std::vector<float> weights;
};

/// Every weight of every tensor, with all dropouts on.
void checkGradients(const ModelConfig& config) {
  Rig rig(config, 3);
  // No difference gives the slope at relu's kink, so these biases put each unit well to one side.
  for (const auto& [name, bias] : rig.parameters().byName()) {
    if (config.activation != kernels::Activation::Relu || !name.ends_with("_b1")) continue;
    for (int i = 0; i < bias.value.cols; ++i)
      rig.weights[bias.offset + i] = i % 2 == 0 ? 1.5F : -1.5F;
  }
  rig.compute();
  const std::vector<float> gradients = rig.gradients();
  for (const auto& [name, parameter] : rig.parameters().byName()) {
    for (std::size_t i = parameter.offset; i < parameter.offset + parameter.value.size(); ++i) {
      ASSERT_NEAR(gradients[i], rig.slope(i, 2e-3F), 2e-3 + 5e-3 * std::abs(gradients[i]))
          << name << " at " << i - parameter.offset;
    }
  }
}

TEST(Gradients, MatchFiniteDifferencesPostNormAndTied) {
  ModelConfig config = kSmall;
  config.tieAll = true;
  checkGradients(config);
}

TEST(Gradients, MatchFiniteDifferencesPreNormUntiedWithRelu) {
  ModelConfig config = kSmall;
  config.sourceVocabulary = 7;
  config.activation = kernels::Activation::Relu;
  config.preprocess = config.postprocessTop = "n";
  config.postprocess = "da";
  checkGradients(config);
}

TEST(Gradients, MatchFiniteDifferencesWithUnusualSteps) {
  ModelConfig config = kSmall;
  config.encoderDepth = config.decoderDepth = 1;
  config.tieOutput = true;
  config.preprocess = "dn";
  config.postprocess = "nad";
  config.postprocessEmbedding = "nd";
  config.postprocessTop = "a";
  checkGradients(config);
}

/// Large enough that every operation is cut into pieces, and the logits into rounds.
const ModelConfig kWide{300, 300, 144, 272, 4, 1, 1};

TEST(Transformer, GivesTheSameBitsOnAnyNumberOfThreads) {
  Rig one(kWide, 330, 1);
  const BatchResult expected = one.compute();
  for (const int threads : {2, 5}) {
    Rig many(kWide, 330, threads);
    const BatchResult result = many.compute();
    EXPECT_EQ(result.loss, expected.loss);
    EXPECT_EQ(result.gradientNorm, expected.gradientNorm);
    EXPECT_TRUE(many.gradients() == one.gradients());
  }
}

TEST(Transformer, ADelayedUpdateDropsTheSameElementsAndGivesTheSameGradient) {
  Rig rig(kWide, 330);
  const BatchResult whole = rig.compute(1);
  const std::vector<float> expected = rig.gradients();
  EXPECT_NEAR(rig.compute(7).loss / whole.loss, 1, 1e-6);
  const std::vector<float> gradients = rig.gradients();
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    ASSERT_NEAR(gradients[i], expected[i], 1e-5 * whole.gradientNorm) << i;
  }
  EXPECT_GT(std::abs(rig.compute(1, 4).loss / whole.loss - 1), 1e-4) << "another update's masks";
}

/// Counts the bytes that are allocated and not released.
class MeteredBackend final : public test::WatchedBackend {
 public:
  MeteredBackend() : WatchedBackend(1, {}) {}
  void* allocate(std::size_t bytes) override {
    void* memory = WatchedBackend::allocate(bytes);
    used += sizes_[memory] = bytes;
    return memory;
  }
  void release(void* memory) noexcept override {
    used -= sizes_[memory];
    WatchedBackend::release(memory);
  }

  std::size_t used = 0;

 private:
  std::map<void*, std::size_t> sizes_;
};

TEST(Footprint, ABatchThatFitsAWorkspaceUsesMostOfItAndNoMore) {
  constexpr std::uint64_t kWorkspace = 12 << 20;
  ModelConfig preNorm{100, 100, 32, 64, 4, 3, 1};
  preNorm.preprocess = preNorm.postprocessTop = "n";
  preNorm.postprocess = "da";
  for (const auto& [config, source, target] :
       {std::tuple{ModelConfig{300, 300, 32, 128, 2, 2, 2}, 5, 7}, {preNorm, 90, 60}}) {
    MeteredBackend backend;
    Transformer model(backend, config, kAllOn);
    model.parameters().initialise(1);
    const std::size_t before = backend.used;
    const std::vector<Token> sentence(100, 5);
    const std::vector<SentencePair> pairs(
        roomForSentences(config, kWorkspace) / footprintOf(config).of(source, target),
        {std::span(sentence).first(source), std::span(sentence).first(target)});
    for (int round = 0; round < 2; ++round)
      model.computeGradients(packBatch(pairs, 1, {}).slices, {1, 1});
    EXPECT_LE(backend.used - before, kWorkspace);
    EXPECT_GT(backend.used - before, kWorkspace * 3 / 4);
  }
}

TEST(Parameters, StartAsInMarian) {
  test::WatchedBackend backend(1, {});
  Transformer model(backend, kWide, {});
  model.parameters().initialise(1);
  const auto largest = [&](const std::string& name) {
    const Matrix& value = model.parameters().byName().at(name).value;
    const std::vector<float> values = fetch(backend, value.data, value.size());
    return *std::max_element(values.begin(), values.end());
  };
  EXPECT_NEAR(largest("encoder_Wemb"), std::sqrt(3.0 / 144), 1e-4);
  EXPECT_NEAR(largest("decoder_l1_ffn_W1"), std::sqrt(6.0 / (144 + 272)), 1e-4);
  EXPECT_NE(largest("decoder_l1_self_Wq"), largest("decoder_l1_self_Wk"));
  EXPECT_EQ(largest("decoder_l1_ffn_b1"), 0);
  EXPECT_EQ(largest("decoder_l1_ffn_ffn_ln_scale"), 1);
}

}  // namespace
}  // namespace fermata::trainer
