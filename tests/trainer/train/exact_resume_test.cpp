#include <gmock/gmock.h>

#include <thread>

#include "support/hooked_file_system.hpp"
#include "support/in_process.hpp"
#include "support/on_device.hpp"

namespace fermata::trainer {
namespace {

using test::InProcess;
using test::stopBefore;

/// 36 pairs make five batches an epoch, in three windows.
class ExactResume : public test::OnDevice {
 protected:
  void TearDown() override { expectNoFallback(task.scratch.path()); }

  /// Lets `hook` stop the run at `update`, and then finishes the run, on the CPU with another
  /// number of threads. The result must equal that of the undisturbed run in "whole".
  template <class Hook>
  void expectExact(const std::string& more, const Hook& hook, std::uint64_t update) {
    const std::string options = device() + more;
    if (whole.log.empty()) whole.run(task.arguments("whole", options));
    std::filesystem::remove_all(task.scratch / "run");
    InProcess process{hook};
    const Outcome stopped = process.run(task.arguments("run", options));
    ASSERT_EQ(stopped.exitStatus(), 143);
    ASSERT_EQ(stopped.progress.updates, update);
    process.onLaunch = {};
    ASSERT_EQ(process.run(task.arguments("run", options + (onCpu() ? " --cpu-threads 2" : "")))
                  .exitStatus(),
              0);
    EXPECT_EQ(task.state("run"), task.state("whole")) << "stopped at update " << update;
    EXPECT_EQ(test::trainingLines(process.log), test::trainingLines(whole.log));
  }

  test::ToyTask task{36};
  InProcess whole;
};
FERMATA_IN_EACH_PRECISION(ExactResume);

// Each update has two micro-batches, and each micro-batch has one cross-entropy.
TEST_P(ExactResume, AfterAStopInEitherMicroBatchOfEveryUpdate) {
  for (int microBatch = 0; microBatch < 2 * 12; microBatch += stride()) {
    expectExact("--after 12u --disp-freq 3 --save-freq 4",
                stopBefore<kernels::CrossEntropy>(microBatch), microBatch / 2);
  }
}

// A stop in the last apply of an epoch saves before the epoch ends. The test above covers a stop in
// the next compute, which saves after it.
TEST_P(ExactResume, AfterAStopInEveryApply) {
  for (int update = 9; update >= 0; update -= stride()) {
    expectExact(
        "--after 2e --disp-freq 3 --transformer-preprocess n --transformer-postprocess da "
        "--transformer-postprocess-top n --tied-embeddings-all false --exponential-smoothing 0",
        stopBefore<kernels::Adam>(update), update + 1);
  }
}

// The learning rate is so high that the cost soon stalls, which ends the run.
TEST_P(ExactResume, AfterAStopAnywhereInAValidationToTheSameScoresBestModelsAndEarlyEnd) {
  const std::string options =
      task.validation() + "--valid-freq 2 --early-stopping 2 --save-freq 4 -l 1 --after 40u";
  // This holds the number of updates at each launch that only a validation makes.
  std::vector<std::uint64_t> updatesAt;
  std::uint64_t updates = 0;
  const auto validates = [](const kernels::Operation& op) {
    const auto* loss = std::get_if<kernels::CrossEntropy>(&op);
    return std::holds_alternative<kernels::TopK>(op) || (loss != nullptr && loss->smoothing == 0);
  };
  whole.onLaunch = [&](const kernels::Operation& op, StopSource& /*stop*/) {
    updates += std::holds_alternative<kernels::Adam>(op) ? 1 : 0;
    if (validates(op)) updatesAt.push_back(updates);
  };
  ASSERT_LT(whole.run(task.arguments("whole", device() + options)).progress.updates, 40U);
  ASSERT_THAT(whole.log, testing::ContainsRegex("ce-mean-words : [.0-9]* : stalled 2 times"));
  ASSERT_THAT(task.state("whole"), testing::HasSubstr("best-chrf"));

  for (int at = static_cast<int>(updatesAt.size()) - 1; at >= 0; at -= 4 * stride() - 1) {
    const auto hook = [&, left = at](const kernels::Operation& op, StopSource& stop) mutable {
      if (validates(op) && left-- == 0) stop.requestStop();
    };
    expectExact(options, hook, updatesAt[at]);
  }
}

TEST_P(ExactResume, WithSavesByTheClockBesideEveryStep) {
  const std::string options = task.validation() + "--valid-freq 4 --after 9u ";
  whole.run(task.arguments("whole", device() + options));
  for (int update = 7; update >= 0; update -= 1 + stride())
    expectExact(options + "--save-freq 1ms", stopBefore<kernels::Adam>(update), update + 1);
}

// The writer is held from the save of update 3 until two more updates have been applied, and a stop
// has come. That stop must still let the numbered model be finished.
TEST_P(ExactResume, AfterUpdatesDuringASaveAndAStopThatOvertakesIt) {
  const std::string options = device() + "--after 7u --save-freq 3 --overwrite false";
  whole.run(task.arguments("whole", options));
  test::HeldLanes held;
  held.hold();
  std::jthread releaser;
  const auto stopAndRelease = [&](StopSource& stop) {
    held.awaitLane();
    stop.requestStop();
    // No event shows that the save has been abandoned. If it hasn't yet, it simply ends first.
    releaser = std::jthread([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      held.release();
    });
  };
  InProcess process{test::beforeLaunch<kernels::Adam>(4, stopAndRelease), &held.files};
  ASSERT_EQ(process.run(task.arguments("run", options)).progress.updates, 5U);
  InProcess().run(task.arguments("run", options));
  EXPECT_EQ(task.state("run"), task.state("whole"));
  for (const std::string name : {"/model.iter3.npz", "/model.iter6.npz"})
    EXPECT_TRUE(test::slurp(task.scratch / ("run" + name)) ==
                test::slurp(task.scratch / ("whole" + name)));
}

TEST_P(ExactResume, WithoutRoomForASnapshotAndWithCheckpointsKeptForGood) {
  expectExact("--after 7u --save-freq 2 --snapshot-memory 0 --keep-every 3 --keep-checkpoints 3",
              stopBefore<kernels::Adam>(3), 4);
}

TEST_P(ExactResume, FromAMirrorAfterEachStopHasWipedTheDisk) {
  const std::string options = device() + task.validation() +
                              "--valid-freq 2 --save-freq 3 -l 1 --after 8u --early-stopping 0";
  whole.run(task.arguments("whole", options));
  const std::string mirrored = options + " --mirror " + (task.scratch / "mirror");
  InProcess process;
  for (std::uint64_t update = 2; update <= 8; update += 3) {
    process.onLaunch = stopBefore<kernels::Adam>(update == 2 ? 1 : 2);
    ASSERT_EQ(process.run(task.arguments("run", mirrored)).progress.updates, update);
    std::filesystem::remove_all(task.scratch / "run");
  }
  process.onLaunch = {};
  ASSERT_EQ(process.run(task.arguments("run", mirrored)).exitStatus(), 0);
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_EQ(test::trainingLines(process.log), test::trainingLines(whole.log));
}

TEST_P(ExactResume, WithBatchesThatFitTheWorkspaceOrCountWords) {
  expectExact(
      "--mini-batch-fit -w 1 --dim-emb 64 --transformer-dim-ffn 512 --mini-batch 18 --after 5u",
      stopBefore<kernels::Adam>(2), 3);
  std::filesystem::remove_all(task.scratch / "whole");
  whole.log.clear();
  expectExact("--mini-batch-words 30 --after 5u", stopBefore<kernels::Adam>(0), 1);
}

TEST_P(ExactResume, OfAStudentWithAStopInEitherPartOfApplyOrInItsAlignment) {
  const std::string options = task.student() + task.validation() + "--valid-freq 4 --after 7u";
  expectExact(options, stopBefore<kernels::Adam>(4), 5);
  expectExact(options, stopBefore<kernels::AlignmentLoss>(5), 2);
  if (stride() == 1) expectExact(options, stopBefore<kernels::Quantize>(2), 2);
}

TEST_P(ExactResume, WithSampledSubwordsAndPlainGradientDescent) {
  const std::string options = task.sampledSubwords() + "-o sgd --mini-batch-words 60 --after 8u";
  for (int update = 6; update >= 0; update -= 2 + stride())
    expectExact(options, stopBefore<kernels::Adam>(update), update + 1);
}

// The stops range from the initialisation of the weights to the end of the second update. Early in
// that update, a GPU still has the first update's Adam in its queue.
TEST_P(ExactResume, AStopAtAnyOperationEndsTheStepThere) {
  const auto arguments = [&](const char* folder) {
    return task.arguments(folder, device() + "--after 2u");
  };
  std::vector<std::uint64_t> updatesAfter;  // This has an entry for each launch.
  std::uint64_t updates = 0;
  InProcess{[&](const kernels::Operation& op, StopSource& /*stop*/) {
    updatesAfter.push_back(updates += std::holds_alternative<kernels::Adam>(op) ? 1 : 0);
  }}.run(arguments("whole"));

  for (std::size_t stopAt = 0; stopAt < updatesAfter.size() - 1; stopAt += 4 + 3 * stride()) {
    std::filesystem::remove_all(task.scratch / "run");
    std::size_t seen = 0;
    InProcess process{[&](auto&, StopSource& stop) {
      if (seen++ == stopAt) stop.requestStop();
    }};
    try {
      EXPECT_EQ(process.run(arguments("run")).progress.updates, updatesAfter[stopAt]);
    } catch (const Stopped&) {
      EXPECT_FALSE(std::filesystem::exists(task.model("run"))) << "while initialising";
    }
    EXPECT_EQ(seen, stopAt + 1);
    InProcess().run(arguments("run"));
    ASSERT_EQ(task.state("run"), task.state("whole")) << stopAt;
  }
}

}  // namespace
}  // namespace fermata::trainer
