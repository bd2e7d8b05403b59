#include <gmock/gmock.h>

#include <cmath>
#include <cstring>

#include "support/in_process.hpp"
#include "trainer/formats/npz.hpp"
#include "trainer/train/training_log.hpp"

namespace fermata::trainer {
namespace {

using testing::MatchesRegex;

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
  TrainingLog log({.learningRate = true}, {});
  log.add({}, {16, 1500}, {.loss = 3000, .gradientNorm = 750}, 1500);
  EXPECT_THAT(
      log.takeLine({.updates = 1, .labels = 1'001'500, .samplesInEpoch = 9600}, 3e-3),
      MatchesRegex(
          R"(Ep\. 1 : Up\. 1 : Sen\. 9,600 : Cost 2\.00000000 \* 1,500 @ 1,500 after 1,001,500)"
          R"( : Time [0-9]+\.[0-9]{2}s : [0-9]+\.[0-9]{2} words/s : gNorm 0\.5000 : L\.r\. 3\.0000e-03)"));
  const std::map<CostType, double> costs{{CostType::Sum, 30},
                                         {CostType::PerLabel, 3},
                                         {CostType::PerSentence, 15},
                                         {CostType::Perplexity, std::exp(3)}};
  for (const auto& [type, cost] : costs) {
    TrainingLog other({.costType = type, .labelCounts = false},
                      {.loss = 60, .updates = 2, .samples = 4, .labels = 20, .count = 20});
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

}  // namespace
}  // namespace fermata::trainer
