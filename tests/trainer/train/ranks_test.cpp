// These tests train on several ranks. The ranks are threads, so that a stop can come at any chosen
// operation.
#include <gmock/gmock.h>

#include <thread>

#include "support/on_device.hpp"
#include "support/threaded_ranks.hpp"

namespace fermata::trainer {
namespace {

using test::ThreadedRanks;
using testing::Each;

class OnRanks : public test::OnDevice {
 protected:
  void TearDown() override { expectNoFallback(task.scratch.path()); }

  test::Arguments arguments(const std::string& folder, const std::string& more = "") const {
    return task.arguments(folder, device() + "--after 6u --optimizer-delay 1 " + more);
  }

  void expectItResumesExactly(int count, const std::string& more = "") {
    if (!std::filesystem::exists(task.model("whole"))) {
      ASSERT_THAT(ThreadedRanks(count).train(arguments("whole", more)), Each(0));
    }
    ASSERT_THAT(ThreadedRanks(count).train(arguments("run", more)), Each(0));
    EXPECT_EQ(task.state("run"), task.state("whole"));
    std::filesystem::remove_all(task.scratch / "run");
  }

  test::ToyTask task{34};  // The last batch of an epoch has two pairs, so a third rank gets none.
};
FERMATA_IN_EACH_PRECISION(OnRanks);

TEST_P(OnRanks, ThreeRanksHaveTheCostsOfOne) {
  test::InProcess alone;
  alone.run(arguments("alone"));
  ThreadedRanks ranks(3);
  ASSERT_THAT(ranks.train(arguments("run")), Each(0));
  ASSERT_THAT(test::costsIn(alone.log), testing::SizeIs(6));
  EXPECT_THAT(test::costsIn(ranks[0].process.log),
              testing::Pointwise(testing::DoubleNear(inBfloat16() ? 1e-2 : 1e-4),
                                 test::costsIn(alone.log)));
  EXPECT_THAT(test::trainingLines(ranks[1].process.log), testing::IsEmpty());
}

// The toy task has dropout, clipping and smoothing. Its fifth batch leaves two parts empty.
TEST_P(OnRanks, GoingFromFourToTwoToOneToFourEndsWithTheBitsOfFour) {
  ThreadedRanks whole(4);
  ASSERT_THAT(whole.train(arguments("whole")), Each(0));
  std::string log;
  for (const auto& [count, updates] : {std::pair{4, 1}, {2, 2}, {1, 2}}) {
    ThreadedRanks ranks(count);
    ranks[count - 1].process.onLaunch = test::stopBefore<kernels::Adam>(updates - 1);
    ASSERT_THAT(ranks.train(arguments("run")), Each(143));
    log += ranks[0].process.log;
  }
  EXPECT_THAT(log, testing::AllOf(testing::HasSubstr("4 parts, 2 for each device"),
                                  testing::HasSubstr("4 parts, 4 for each device"),
                                  testing::Not(testing::HasSubstr("rounding"))));
  expectItResumesExactly(4);
}

TEST_P(OnRanks, TwoRanksTrainAStudentAsOneDoesAndResumeItExactly) {
  const std::string more = task.student() + "--quantize-bits 16 --after 3u";
  test::InProcess alone;
  alone.run(arguments("alone", more));
  ThreadedRanks ranks(2);
  ranks[1].process.onLaunch = test::stopBefore<kernels::Adam>(1);
  ASSERT_THAT(ranks.train(arguments("run", more)), Each(143));
  std::vector<double> expected = test::costsIn(alone.log);
  expected.pop_back();
  EXPECT_THAT(test::costsIn(ranks[0].process.log),
              testing::Pointwise(testing::DoubleNear(inBfloat16() ? 1e-2 : 1e-4), expected));
  EXPECT_THAT(ranks[0].process.log, testing::HasSubstr("multiply --mini-batch by 2"));
  expectItResumesExactly(2, more);
}

TEST_P(OnRanks, AStopOfAnyRankInEitherHalfOfAStepEndsAllThereAndResumesExactly) {
  const std::string more = task.validation() + "--valid-freq 4 --save-freq 2";
  for (int round = 0; round < 12; round += stride() + 2 * (stride() - 1)) {
    const int update = round / 3;
    const bool inApply = round % 2 == 0;
    ThreadedRanks ranks(3, round);
    auto& hook = ranks[round % 3].process.onLaunch;
    if (inApply) {
      hook = test::stopBefore<kernels::Adam>(update);
    } else {
      hook = [seen = 0, update](const kernels::Operation& op, StopSource& stop) mutable {
        seen += std::holds_alternative<kernels::Adam>(op) ? 1 : 0;
        if (seen == update + 1 && std::holds_alternative<kernels::Zero>(op)) stop.requestStop();
      };
    }
    ASSERT_THAT(ranks.train(arguments("run", more)), Each(143));
    for (int rank = 0; rank < 3; ++rank)
      EXPECT_EQ(ranks[rank].outcome.value().progress.updates, update + 1);
    expectItResumesExactly(3, more);
  }
}

TEST_P(OnRanks, AStopReachesTheLeaderInTheMiddleOfItsValidation) {
  const std::string more = task.validation() + "--valid-freq 2";
  ThreadedRanks ranks(2);
  ranks[0].process.onLaunch = test::beforeLaunch<kernels::TopK>(0, [&](StopSource& stop) {
    ranks[1].stop.requestStop();
    EXPECT_FALSE(stop.token().sleepFor(std::chrono::minutes(1)));
  });
  ASSERT_THAT(ranks.train(arguments("run", more)), Each(143));
  EXPECT_TRUE(ranks[0].outcome.value().progress.validationDue);
  expectItResumesExactly(2, more);
}

TEST_P(OnRanks, TheLeaderSavesWithoutWaitingForARankThatIsStuck) {
  ThreadedRanks ranks(3);
  ranks[2].process.onLaunch =
      test::beforeLaunch<kernels::CrossEntropy>(2, [&](StopSource& /*stop*/) {
        ranks[2].cutOff = true;
        ranks[1].stop.requestStop();
        while (!std::filesystem::exists(task.model("run"))) std::this_thread::yield();
        ranks[2].cutOff = false;
      });
  ASSERT_THAT(ranks.train(arguments("run")), Each(143));
  expectItResumesExactly(3);
}

TEST_P(OnRanks, AnotherRanksFailureIsNamedAndTheLeaderSaves) {
  ThreadedRanks ranks(2);
  ranks[1].process.onLaunch = test::beforeLaunch<kernels::CrossEntropy>(
      3, [](StopSource&) { throw std::runtime_error("a fault"); });
  EXPECT_THAT(ranks.train(arguments("run")), Each(1));
  EXPECT_EQ(ranks[0].error, "rank 1: a fault. Update 3 is saved");
  expectItResumesExactly(2);
}

}  // namespace
}  // namespace fermata::trainer
