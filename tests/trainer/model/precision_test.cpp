// These tests compare the whole model on a GPU, in each precision, with the CPU.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "support/model_rig.hpp"
#include "support/on_device.hpp"
#include "trainer/model/optimizer.hpp"
#include "trainer/search/beam_search.hpp"

namespace fermata::trainer {
namespace {

using test::ModelRig;

/// Returns the relative error ‖ours − exact‖ / ‖exact‖.
double relativeError(std::span<const float> ours, std::span<const float> exact) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(ours[i] - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return std::sqrt(error / size);
}

class WholeModel : public test::OnDevice {
 protected:
  /// Creates a model on the GPU, where every product must have the test's precision.
  static std::unique_ptr<ModelRig> onGpu(const ModelConfig& config, ModelRig::Text text) {
    auto rig = std::make_unique<ModelRig>(kernels::cuda::open({.fp16 = inBfloat16()}, {}), config,
                                          text, GetParam().precision);
    rig->backend.onLaunch = [](const kernels::Operation& op) {
      const auto* pair = std::get_if<kernels::MatmulPair>(&op);
      const auto* product = pair != nullptr ? &pair->first : std::get_if<kernels::Matmul>(&op);
      ASSERT_TRUE(product == nullptr || product->a.type == GetParam().precision);
    };
    rig->drawLikeANewModel();
    return rig;
  }

  static void expectTheCpusGradients(const ModelConfig& config, ModelRig::Text text,
                                     int microBatches) {
    const auto gpu = onGpu(config, text);
    const bool relu = config.activation == kernels::Activation::Relu;
    // The float32 tolerance is too tight for even one ReLU unit that is active on one device and
    // not on the other.
    if (relu && !inBfloat16()) gpu->avoidKinks(5);
    ModelRig cpu(kernels::cpu::makeBackend(1, {}), config, text);
    cpu.weights = gpu->weights;
    if (config.ssruDecoder) {
      gpu->annotate();
      cpu.annotate();
    }
    gpu->compute(1, 2);  // No gradient of an earlier update may be left.
    const BatchResult ours = gpu->compute(microBatches);
    const BatchResult exact = cpu.compute();

    const double limit = !inBfloat16() ? 1e-4 : relu || config.ssruDecoder ? 0.025 : 0.01;
    EXPECT_NEAR(ours.loss / exact.loss, 1, limit / 10);
    EXPECT_NEAR(ours.gradientNorm / exact.gradientNorm, 1, limit);
    const std::vector<float> found = gpu->gradients();
    const std::vector<float> expected = cpu.gradients();
    const double error = relativeError(found, expected);
    RecordProperty("error", std::to_string(error));
    EXPECT_LT(error, limit);
    for (const auto& [name, tensor] : cpu.parameters().byName()) {
      if (name.ends_with("_bk"))
        continue;  // The softmax ignores it, so its gradient is only noise.
      const auto partOf = [&, &tensor = tensor](std::span<const float> all) {
        return all.subspan(tensor.offset, tensor.value.size());
      };
      EXPECT_LT(relativeError(partOf(found), partOf(expected)), 5 * limit) << name;
    }
  }
};
FERMATA_IN_EACH_PRECISION(WholeModel);

TEST_P(WholeModel, HasTheCpusGradientsPostNormAndTied) {
  ModelConfig config{1001, 1001, 128, 264, 2, 2, 2};
  config.tieAll = true;
  expectTheCpusGradients(config, {10, 50}, 1);
}

TEST_P(WholeModel, HasTheCpusGradientsPreNormUntiedAndDelayed) {
  expectTheCpusGradients(test::preNorm({37, 130, 96, 136, 3, 2, 2}), {7, 90}, 3);
}

// Most of this test's error comes from the few units that rounding moves across ReLU's kink. That
// noise shrinks as a batch grows, so this batch has 1,000 words, like a small real one.
TEST_P(WholeModel, HasTheCpusGradientsWithReluAndWideHeads) {
  ModelConfig config{1001, 1001, 128, 256, 1, 2, 2, kernels::Activation::Relu};
  config.tieAll = true;
  expectTheCpusGradients(config, {40, 50}, 2);
}

TEST_P(WholeModel, HasTheCpusGradientsAsAStudentWithAlignmentsAndWeights) {
  expectTheCpusGradients(test::student({101, 101, 64, 72, 2, 1, 1}), {30, 40}, 2);
}

TEST_P(WholeModel, HasTheCpusGradientsWithUnusualSteps) {
  ModelConfig config{1001, 1001, 64, 72, 2, 1, 1};
  config.preprocess = "dn";
  config.postprocess = "nad";
  config.postprocessEmbedding = "nd";
  config.postprocessTop = "a";
  config.tieSource = true;
  expectTheCpusGradients(config, {10, 50}, 2);
}

TEST_P(WholeModel, ScoresAsTheCpuDoesAndSearchesAsItScores) {
  const ModelConfig config = test::preNorm({9, 9, 64, 72, 2, 1, 2});
  const auto gpu = onGpu(config, {5, 4});
  ModelRig cpu(kernels::cpu::makeBackend(1, {}), config, {5, 4});
  cpu.weights = gpu->weights;
  const double limit = inBfloat16() ? 0.03 : 1e-4;  // This is the tolerance for one word.
  EXPECT_THAT(gpu->score(), testing::Pointwise(testing::FloatNear(limit), cpu.score()));

  const auto beams = beamSearch(Ensemble(gpu->model), gpu->pairs, {.beamSize = 3}, {0, {1}}, {});
  for (std::size_t i = 0; i < beams.size(); ++i) {
    const std::span<const Token> source = gpu->pairs[i].source;
    if (source.size() == 1) continue;  // It counts as empty, and isn't searched.
    ASSERT_EQ(beams[i].size(), 3U);
    for (Translation translation : beams[i]) {
      if (translation.words.size() < 3 * source.size()) translation.words.push_back(0);
      const auto words =
          cpu.model.score(packBatch({{{source, translation.words}}}, 1, {}).microBatches[0]);
      EXPECT_NEAR(translation.logProbability, std::accumulate(words.begin(), words.end(), 0.0),
                  limit * std::sqrt(words.size()));
    }
  }
}

// A resumed run rounds the weights again, whereas an uninterrupted run uses the copy that Adam
// wrote.
TEST_P(WholeModel, ProductsSeeTheWeightsThatAnUpdateALoadOrASubstituteLeft) {
  const auto rig = onGpu({21, 21, 32, 40, 1, 1, 1}, {4});
  Parameters& parameters = rig->model.parameters();
  const MicroBatch microBatch = packBatch(rig->pairs, 1, {}).microBatches[0];
  const std::vector<float> before = rig->score();
  Optimizer optimizer(parameters, {.smoothing = 0.5});
  optimizer.reset();
  optimizer.apply({0, 0.1}, rig->compute().gradientNorm);

  const std::vector<float> updated = rig->model.score(microBatch);
  EXPECT_NE(updated, before);
  std::vector<float> averaged;
  {
    const Parameters::Substitute average(parameters, optimizer.average.data());
    averaged = rig->model.score(microBatch);
  }
  EXPECT_NE(averaged, updated);
  EXPECT_EQ(rig->model.score(microBatch), updated);

  const std::vector<float> saved =
      test::fetch(rig->backend, parameters.values(), parameters.size());
  rig->weights.assign(saved.size(), NAN);
  optimizer.apply({1, 0}, rig->compute().gradientNorm);
  rig->weights = saved;
  EXPECT_EQ(rig->score(), updated) << "no NaN survives a load";
}

}  // namespace
}  // namespace fermata::trainer
