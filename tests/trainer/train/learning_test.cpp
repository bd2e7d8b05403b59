#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "support/in_process.hpp"
#include "trainer/cli/command_line.hpp"
#include "trainer/cli/settings.hpp"
#include "trainer/train/job.hpp"
#include "trainer/train/tensor_files.hpp"

namespace fermata::trainer {
namespace {

using test::Arguments;
using test::words;
using test::operator+;
using testing::DoubleNear;
using testing::MatchesRegex;
using testing::Pointwise;

TEST(Learning, AToyTaskIsLearnt) {
  const test::ToyTask task(2000);
  test::InProcess process;
  process.run(
      task.arguments("run",
                     "--dim-emb 32 --transformer-dropout 0 --label-smoothing 0 --mini-batch 32 "
                     "--lr-warmup 50 --lr-decay-inv-sqrt 200 --after 600u --disp-freq 50"));
  const std::vector<double> costs = test::costsIn(process.log);
  EXPECT_GT(costs.front(), 2.5);
  EXPECT_LT(costs.back(), 1);
}

TEST(Learning, LogLinesHaveMariansForm) {
  Meter meter({.learningRate = true}, {});
  meter.add({}, {16, 1500}, 3000, 750);
  EXPECT_THAT(
      meter.takeLine({.updates = 1, .labels = 1'001'500, .samplesInEpoch = 9600}, 3e-3),
      MatchesRegex(
          R"(Ep\. 1 : Up\. 1 : Sen\. 9,600 : Cost 2\.00000000 \* 1,500 @ 1,500 after 1,001,500)"
          R"( : Time [0-9]+\.[0-9]{2}s : [0-9]+\.[0-9]{2} words/s : gNorm 0\.5000 : L\.r\. 3\.0000e-03)"));
  const std::map<CostType, double> costs{{CostType::Sum, 30},
                                         {CostType::PerLabel, 3},
                                         {CostType::PerSentence, 15},
                                         {CostType::Perplexity, std::exp(3)}};
  for (const auto& [type, cost] : costs) {
    Meter other({.costType = type, .labelCounts = false},
                {.loss = 60, .updates = 2, .samples = 4, .labels = 20});
    EXPECT_NEAR(test::costsIn(other.takeLine({}, 0)).at(0), cost, 1e-7);
  }
}

TEST(Learning, TheModelFileHoldsTheMovingAverage) {
  const test::ToyTask task(36);
  const auto weightsAfter = [&](const std::string& options) {
    std::filesystem::remove_all(task.scratch / "run");
    test::InProcess().run(task.arguments("run", options));
    std::vector<float> bias(22);
    NpzReader(FileSystem::posix(), task.model("run"), {})
        .read("decoder_ff_logit_out_b", floatMatrix(1, 22),
              [&](Bytes bytes) { std::memcpy(bias.data(), bytes.data(), bytes.size()); });
    return bias.front();
  };
  double average = 0;
  for (int t = 0; t < 6; ++t) {
    const double weight =
        weightsAfter("--exponential-smoothing 0 --after " + std::to_string(t + 1));
    average += std::max(0.7, 1 - (t + 1.0) / (t + 10)) * (weight - average);
  }
  EXPECT_GT(std::abs(average), 1e-3);
  EXPECT_NEAR(weightsAfter("--exponential-smoothing 0.7 --after 6"), average, 1e-7);
}

class Marian : public testing::Test {
 protected:
  void SetUp() override {
    if (test::referenceData().empty()) GTEST_SKIP() << "no reference data";
  }

  Arguments common() const {
    return Arguments{"-t", folder / "src.txt",   folder / "trg.txt",
                     "-v", folder / "vocab.yml", folder / "vocab.yml",
                     "-m", scratch / "new.npz"} +
           words(
               "--type transformer --transformer-heads 4 --dec-depth 2 --mini-batch 50 "
               "--maxi-batch 1 "
               "--shuffle none --max-length 100 --label-smoothing 0.1 --cost-type ce-mean-words "
               "--lr-warmup 5 --lr-decay-inv-sqrt 8 --optimizer-params 0.9 0.98 1e-9 --seed 1 "
               "--overwrite --cpu-threads 1 --disp-freq 1 --lr-report --after 20u");
  }

  test::Scratch scratch;
  Path folder = test::referenceData() / "marian";
};

// The margin is thin for a known reason: Marian's CPU gradient of layer norm is approximate.
TEST_F(Marian, ItsTwentyCostsAreReproducedPostNormAndTied) {
  test::InProcess process;
  process.run(common() + Arguments{"--pretrained-model", folder / "trained/model.npz"} +
              words("--dim-emb 64 --transformer-dim-ffn 256 --enc-depth 2 --tied-embeddings-all "
                    "--learn-rate 0.001 --clip-norm 0"));
  const std::vector<double> expected = test::costsIn(test::slurp(folder / "trained/costs.txt"));
  ASSERT_EQ(expected.size(), 20U);
  EXPECT_THAT(test::costsIn(process.log), Pointwise(DoubleNear(1e-3), expected));
  EXPECT_NEAR(test::costsIn(process.log).front(), expected.front(), 1e-5);
}

TEST_F(Marian, ItsOptimizerStateContinuesPreNormUntiedAndClipped) {
  const TrainSettings settings =
      makeSettings(
          readOptions(
              common() +
              words("--dim-emb 16 --transformer-dim-ffn 32 --transformer-ffn-activation relu "
                    "--transformer-preprocess n --transformer-postprocess da "
                    "--transformer-postprocess-top n "
                    "--learn-rate 0.01 --exponential-smoothing 0.01")))
          .train;
  const auto vocabulary = Vocabulary::load(settings.vocabularies[0], 0, {});
  const Corpus corpus(settings.corpus, *vocabulary, *vocabulary, {}, discardLog);
  const Batch batch = batchesOf(corpus, settings.batching, 1)(0, 0, {})->build(0, {});
  ModelConfig config = settings.architecture;
  config.sourceVocabulary = config.targetVocabulary = vocabulary->size();
  test::WatchedBackend backend(1, {});
  Learner learner(backend, config, settings);
  NpzReader state(FileSystem::posix(), folder / "stopped/model.npz.optimizer.npz", {});
  readOptimizerFile(state, learner.optimizer);

  std::vector<double> costs;
  for (std::uint64_t update = 10; update < 20; ++update) {
    const BatchResult result = learner.model.computeGradients(batch, 1, update);
    learner.optimizer.apply({update, settings.schedule.learningRate.at({update})},
                            result.gradientNorm);
    costs.push_back(result.loss / static_cast<double>(batch.size.labels));
  }
  const std::vector<double> expected = test::costsIn(test::slurp(folder / "stopped/costs.txt"));
  EXPECT_NEAR(costs.front(), expected.at(0), 1e-5);
  // At this learning rate, Marian's approximate gradient takes it up to 1.6e-3 from the exact one.
  EXPECT_THAT(costs, Pointwise(DoubleNear(2e-3), expected));
}

}  // namespace
}  // namespace fermata::trainer
