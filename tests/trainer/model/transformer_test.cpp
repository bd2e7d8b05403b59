#include "trainer/model/transformer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "support/model_rig.hpp"
#include "trainer/model/batch_cost.hpp"
#include "trainer/model/footprint.hpp"

namespace fermata::trainer {
namespace {

using test::fetch;
using test::kAllOn;
using Rig = test::ModelRig;

const ModelConfig kSmall{11, 11, 8, 12, 2, 2, 2};

/// Checks the gradient of every weight of every tensor, with all dropouts on.
void checkGradients(const ModelConfig& config, bool annotated = false) {
  Rig rig(config, 3);
  if (annotated) rig.annotate();
  // A finite difference can't give the slope at ReLU's kink.
  if (config.activation == kernels::Activation::Relu) rig.avoidKinks(1.5F);
  const float step = config.ssruDecoder ? 1e-3F : 2e-3F;  // Its cells pass through a ReLU too.
  rig.compute();
  const std::vector<float> gradients = rig.gradients();
  for (const auto& [name, parameter] : rig.parameters().byName()) {
    for (std::size_t i = parameter.offset; i < parameter.offset + parameter.value.size(); ++i) {
      ASSERT_NEAR(gradients[i], rig.slope(i, step), 4e-6 / step + 5e-3 * std::abs(gradients[i]))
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
  ModelConfig config = test::preNorm(kSmall);
  config.sourceVocabulary = 7;
  config.activation = kernels::Activation::Relu;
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

TEST(Gradients, MatchFiniteDifferencesWithAlignmentsAndWeights) { checkGradients(kSmall, true); }

TEST(Gradients, MatchFiniteDifferencesWithSsrusAndTiedLayers) {
  checkGradients(test::student(kSmall), true);
  checkGradients(test::student(test::preNorm(kSmall)));
}

TEST(Transformer, AStudentsGradientIsTheSameInPartsAndInALaterUpdate) {
  Rig rig(test::student(kSmall), 20, 2);
  rig.annotate();
  const BatchResult whole = rig.compute(1);
  const std::vector<float> expected = rig.gradients();
  EXPECT_NEAR(rig.compute(3).loss / whole.loss, 1, 1e-6);
  const std::vector<float> gradients = rig.gradients();
  for (std::size_t i = 0; i < gradients.size(); ++i)
    ASSERT_NEAR(gradients[i], expected[i], 1e-5 * whole.gradientNorm) << i;
}

// Each combination of steps is fused into operations differently.
TEST(Gradients, MatchFiniteDifferencesAlongRandomDirectionsWithAnySteps) {
  std::mt19937 random(1);
  const auto someOf = [&](std::string letters) {
    std::shuffle(letters.begin(), letters.end(), random);
    return letters.substr(0, random() % (letters.size() + 1));
  };
  for (int round = 0; round < 200; ++round) {
    ModelConfig config{11, 11, round % 2 == 0 ? 8 : 10, 12, 2, 1, 2};
    config.preprocess = someOf("dn");
    config.postprocess = someOf("dan");
    config.postprocessEmbedding = someOf("dn");
    config.postprocessTop = someOf("dan");
    Rig rig(config, 3);
    rig.drawLikeANewModel();
    const double norm = rig.compute().gradientNorm;
    const std::vector<float> gradients = rig.gradients();

    constexpr float kStep = 1e-4F;
    std::vector<float> below = rig.weights;
    double expected = 0;
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const float sign = random() % 2 == 0 ? 1 : -1;
      expected += sign * gradients[i];
      rig.weights[i] += sign * kStep;
      below[i] -= sign * kStep;
    }
    const double above = rig.compute().loss;
    rig.weights = below;
    ASSERT_NEAR((above - rig.compute().loss) / (2 * kStep), expected, 0.01 * norm)
        << config.preprocess << "," << config.postprocess << "," << config.postprocessEmbedding
        << "," << config.postprocessTop;
  }
}

/// These sizes are large enough that every operation is split into pieces, and the logits into
/// several ranges of rows.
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
  const ModelConfig preNorm = test::preNorm({100, 100, 32, 64, 4, 3, 1});
  for (const auto& [config, source, target] :
       {std::tuple{ModelConfig{300, 300, 32, 128, 2, 2, 2}, 5, 7},
        {preNorm, 90, 60},
        {ModelConfig{.sourceVocabulary = 300,
        .targetVocabulary = 300,
        .width = 32,
        .feedForwardWidth = 64,
        .heads = 2,
        .encoderDepth = 2,
        .decoderDepth = 2,
        .decoderFeedForwardWidth = 192,
        .ssruDecoder = true},
         5, 7}}) {
    MeteredBackend backend;
    Transformer model(backend, config, kAllOn);
    model.parameters().initialise(1);
    test::PlainGradients plain(backend, model);
    const std::size_t before = backend.used;
    const std::vector<Token> sentence(100, 5);
    const std::vector<SentencePair> pairs(
        costToFill(config, kWorkspace) / batchCostOf(config).of(source, target),
        {std::span(sentence).first(source), std::span(sentence).first(target)});
    for (int round = 0; round < 2; ++round)
      plain.compute(packBatch(pairs, 1, {}).microBatches, {1, 1});
    EXPECT_LE(backend.used - before, kWorkspace);
    EXPECT_GT(backend.used - before, kWorkspace * 3 / 4);
  }
}

// Saved runs depend on these figures, which are those of release 0.1.0.
TEST(BatchCost, IsAsItWasSaved) {
  ModelConfig base{32000, 32000, 512, 2048, 8, 6, 6};
  EXPECT_EQ(batchCostOf(base).of(31, 27), 13022896U);
  EXPECT_EQ(costToFill(base, 9000ULL << 20), 8257536000U);
  base = test::preNorm(base);
  EXPECT_EQ(batchCostOf(base).of(31, 27), 13142144U);
}

TEST(Footprint, OfAStandardModelIsWithinItsCostSoThatAFittedBatchIsNotSplit) {
  for (const auto& [before, after, top] : {std::tuple{"", "dan", ""}, {"n", "da", "n"}}) {
    for (ModelConfig config :
         {ModelConfig{99, 99, 512, 2048, 8, 6, 6}, {99, 99, 128, 256, 4, 1, 1}}) {
      config.preprocess = before;
      config.postprocess = after;
      config.postprocessTop = top;
      for (const kernels::Type type : {kernels::Type::Float32, kernels::Type::Bfloat16})
        EXPECT_LE(footprintOf(config, type).pairs.of(25, 25), batchCostOf(config).of(25, 25));
    }
  }
}

TEST(Parameters, StartAsInMarian) {
  test::WatchedBackend backend(1, {});
  Transformer model(backend, kWide, {});
  model.parameters().initialise(1);
  const auto largest = [&](const std::string& name) {
    const Matrix& value = model.parameters().byName().at(name).value;
    const std::vector<float> values = fetch(backend, value.floats(), value.size());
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
