// These tests train on several GPUs: emulated ones, or the machine's own if it has enough.
#include <gmock/gmock.h>

#include "kernels/cuda/cuda_backend.hpp"
#include "support/in_process.hpp"
#include "support/on_device.hpp"
#include "support/process.hpp"
#include "support/threaded_ranks.hpp"

namespace fermata::trainer {
namespace {

class SeveralGpus : public test::OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && kernels::cuda::countGpus() < 2) GTEST_SKIP() << "there is only one GPU";
  }

  void TearDown() override { expectNoFallback(task.scratch.path()); }

  test::Arguments arguments(const std::string& folder, const std::string& more = "") const {
    return task.arguments(folder, "--cpu-threads 0 --devices 0 1 --after 5u --optimizer-delay 1" +
                                      precision() + more);
  }

  std::string logOf(const std::string& folder, const std::string& more = "") const {
    test::InProcess process;
    EXPECT_EQ(process.run(arguments(folder, more)).exitStatus(), 0);
    return process.log;
  }

  static auto hasCostsOf(const std::string& log) {
    return testing::ResultOf(
        test::costsIn,
        testing::AllOf(testing::SizeIs(5),
                       testing::Pointwise(testing::DoubleNear(inBfloat16() ? 1e-2 : 1e-4),
                                          test::costsIn(log))));
  }

  test::ToyTask task{33};  // The last batch of an epoch has one pair.
};
FERMATA_IN_EACH_PRECISION(SeveralGpus);

TEST_P(SeveralGpus, TwoAgreeWithOneAndHaveTheSameBitsWithOrWithoutNccl) {
  const std::string log = logOf("two");
  EXPECT_THAT(log, hasCostsOf(logOf("one", "--devices 1")));
  EXPECT_THAT(logOf("host", "--no-nccl"), testing::HasSubstr("through the host"));
  EXPECT_EQ(task.state("host"), task.state("two"));
#if __has_include(<nccl.h>)
  EXPECT_THAT(log, testing::HasSubstr("through NCCL"));
#endif
}

TEST_P(SeveralGpus, TwoRanksWithOneEachHaveTheBitsOfTwoInOneProcess) {
  test::ThreadedRanks ranks(2);
  for (const int rank : {0, 1}) ranks[rank].ownArguments = {"--devices", std::to_string(rank)};
  ASSERT_THAT(ranks.train(arguments("ranks")), testing::Each(0)) << ranks[0].error;
  logOf("two");
  EXPECT_EQ(task.state("ranks"), task.state("two"));
#if __has_include(<nccl.h>)
  EXPECT_THAT(ranks[0].process.log, testing::HasSubstr("ranks share their gradients through NCCL"));
#endif
}

TEST_P(SeveralGpus, TwoDecodeAsOneDoesWithAnEnsembleOfStudentsAndSampling) {
  logOf("run", task.student() + "--after 1u");
  const std::string model = task.model("run");
  const auto decode = [&](const std::string& devices) {
    const std::string options = "decode -c " + model + ".decoder.yml -m " + model + " " + model +
                                " -i " + (task.scratch / "valid.src") +
                                " --output-sampling --seed 1 -b 2 --n-best --alignment "
                                "--mini-batch 2 --max-length-factor 0.5 --quiet --devices " +
                                devices;
    return test::Process(GetParam().program, test::words(options + (inBfloat16() ? " --fp16" : "")),
                         [] { ::setenv("FERMATA_EMULATE", "gpus=2", 1); })
        .outputAtExit(0);
  };
  const std::string alone = decode("1");
  EXPECT_THAT(alone, testing::ContainsRegex("[0-9]-[0-9] ... F0= -[.0-9]* F1= -"));
  EXPECT_EQ(decode("0 1"), alone);
}

TEST_P(SeveralGpus, AStopOnEitherInAnyPartOfAStepResumesExactly) {
  const std::string more = task.validation() + "--valid-freq 4 --save-freq 2";
  const std::string whole = logOf("whole", more);
  // The first sum of the shares is the only DropAndAdd that is as wide as the padding.
  const auto inTheSum = [](const kernels::Operation& op, StopSource& stop) {
    const auto* add = std::get_if<kernels::DropAndAdd>(&op);
    if (add != nullptr && add->addend.data != nullptr && add->in.cols == 64) stop.requestStop();
  };
  const std::vector<std::pair<test::InProcess, std::uint64_t>> stops{
      {{.onLaunch = inTheSum, .watchedDevice = 1}, 0},
      {{.onLaunch = test::stopBefore<kernels::CrossEntropy>(1), .watchedDevice = 1}, 1},
      {{.onLaunch = test::stopBefore<kernels::Adam>(0)}, 2},
      {{.onLaunch = test::stopBefore<kernels::CrossEntropy>(1)}, 3},
      {{.onLaunch = test::stopBefore<kernels::TopK>(0)}, 4}};
  std::string log;
  for (auto [process, update] : stops) {
    const Outcome outcome = process.run(arguments("run", more));
    EXPECT_EQ(outcome.exitStatus(), 143);
    EXPECT_EQ(outcome.progress.updates, update);
    log += process.log;
  }
  log += logOf("run", more);
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_EQ(test::trainingLines(log), test::trainingLines(whole));
}

TEST_P(SeveralGpus, ARunMovesFromTwoToOneToAllOnTwoRanksWithTheSameBatches) {
  const std::string fit =
      "--mini-batch-fit -w 1 --mini-batch 40 --dim-emb 32 --transformer-dim-ffn 1024 ";
  std::string log = logOf("run", fit + "--after 2u");
  log += logOf("run", fit + "--after 3u --devices 0");
  test::ThreadedRanks ranks(2);
  // NCCL allows a GPU to be in several communicators, but not to wait in two at once.
  ASSERT_THAT(ranks.train(arguments("run", fit + "--devices all --no-nccl")), testing::Each(0));
  EXPECT_THAT(log + ranks[0].process.log, hasCostsOf(logOf("whole", fit)));
  EXPECT_THAT(log, testing::Not(testing::HasSubstr("rounding")));
  EXPECT_THAT(ranks[0].process.log, testing::HasSubstr("and so differs by rounding"));
}

TEST_P(SeveralGpus, GoingFromFourToTwoToOneToFourEndsWithTheBitsOfFour) {
  if (kernels::cuda::countGpus() < 4) GTEST_SKIP() << "there are fewer than four GPUs";
  const std::string whole = logOf("whole", "--devices 0 1 2 3");
  std::string log;
  for (const char* devices : {"0 1 2 3", "0 1", "0"}) {
    test::InProcess process{test::stopBefore<kernels::Adam>(0)};
    EXPECT_EQ(process.run(arguments("run", std::string("--devices ") + devices)).exitStatus(), 143);
    log += process.log;
  }
  log += logOf("run", "--devices 0 1 2 3");
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_EQ(test::trainingLines(log), test::trainingLines(whole));
  EXPECT_THAT(log, testing::Not(testing::HasSubstr("rounding")));
}

}  // namespace
}  // namespace fermata::trainer
