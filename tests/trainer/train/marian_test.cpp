// The costs of whole runs against Marian's own, on each back end.
#include <gmock/gmock.h>

#include "support/devices.hpp"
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
using testing::Pointwise;

class Marian : public test::OnDevice {
 protected:
  void SetUp() override {
    if (test::referenceData().empty()) GTEST_SKIP() << "no reference data";
    OnDevice::SetUp();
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
               "--overwrite --disp-freq 1 --lr-report" +
               device());
  }

  test::Scratch scratch;
  Path folder = test::referenceData() / "marian";
};
FERMATA_ON_EACH_DEVICE(Marian);

// The margin is thin for a known reason: Marian's CPU gradient of layer norm is approximate.
TEST_P(Marian, ItsTwentyCostsAreReproducedPostNormAndTied) {
  test::InProcess process;
  process.run(common() + Arguments{"--pretrained-model", folder / "trained/model.npz"} +
              words("--dim-emb 64 --transformer-dim-ffn 256 --enc-depth 2 --tied-embeddings-all "
                    "--learn-rate 0.001 --clip-norm 0 --after " +
                    std::to_string(20 / stride())));
  std::vector<double> expected = test::costsIn(test::slurp(folder / "trained/costs.txt"));
  ASSERT_EQ(expected.size(), 20U);
  expected.resize(20 / stride());
  EXPECT_THAT(test::costsIn(process.log), Pointwise(DoubleNear(1e-3), expected));
  EXPECT_NEAR(test::costsIn(process.log).front(), expected.front(), 1e-5);
}

TEST_P(Marian, ItsOptimizerStateContinuesPreNormUntiedAndClipped) {
  const Settings all = makeSettings(readOptions(
      common() + words("--dim-emb 16 --transformer-dim-ffn 32 --transformer-ffn-activation relu "
                       "--transformer-preprocess n --transformer-postprocess da "
                       "--transformer-postprocess-top n "
                       "--learn-rate 0.01 --exponential-smoothing 0.01")));
  const TrainSettings& settings = all.train;
  const auto vocabulary = Vocabulary::load(settings.vocabularies[0], 0, {});
  const Corpus corpus(settings.corpus, *vocabulary, *vocabulary, {}, discardLog);
  const Batch batch = batchesOf(corpus, settings.batching, 1)(0, 0, {})->build(0, {});
  ModelConfig config = settings.architecture;
  config.sourceVocabulary = config.targetVocabulary = vocabulary->size();
  test::WatchedBackend backend(openDevice(all.device, all.threads, {}, discardLog));
  Learner learner(backend, config, settings);
  NpzReader state(FileSystem::posix(), folder / "stopped/model.npz.optimizer.npz", {});
  readOptimizerFile(state, learner.optimizer);

  std::vector<double> costs;
  for (std::uint64_t update = 10; update < 10U + 10 / stride(); ++update) {
    const BatchResult result = learner.model.computeGradients(batch, {1, update});
    learner.optimizer.apply({update, settings.schedule.learningRate.at({update})},
                            result.gradientNorm);
    costs.push_back(result.loss / static_cast<double>(batch.size.labels));
  }
  std::vector<double> expected = test::costsIn(test::slurp(folder / "stopped/costs.txt"));
  ASSERT_EQ(expected.size(), 10U);
  expected.resize(costs.size());
  EXPECT_NEAR(costs.front(), expected.at(0), 1e-5);
  // At this learning rate, Marian's approximate gradient takes it up to 1.6e-3 from the exact one.
  EXPECT_THAT(costs, Pointwise(DoubleNear(2e-3), expected));
}

}  // namespace
}  // namespace fermata::trainer
