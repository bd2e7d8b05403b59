#include <gmock/gmock.h>

#include "support/in_process.hpp"
#include "trainer/train/progress_file.hpp"

namespace fermata::trainer {
namespace {

using test::InProcess;
using testing::ContainsRegex;
using testing::HasSubstr;

/// 36 pairs make five batches an epoch, in three windows.
class Resume : public testing::Test {
 protected:
  /// Stops just before the `n`th launch of an `Op`, counting from 0.
  template <class Op>
  static auto stopBefore(int n) {
    return [n](const kernels::Operation& op, StopSource& stop) mutable {
      if (std::holds_alternative<Op>(op) && n-- == 0) stop.requestStop();
    };
  }

  std::string errorOf(const std::string& more) {
    const auto before = test::snapshot(task.scratch / "run");
    std::string message =
        test::messageOf<InputError>([&] { InProcess().run(task.arguments("run", more)); });
    EXPECT_EQ(test::snapshot(task.scratch / "run"), before) << "a refusal changes nothing";
    return message;
  }

  /// Stops once by `hook`, at `update`, and finishes on other threads. All must be as in "whole".
  template <class Hook>
  void expectExact(const std::string& options, Hook hook, std::uint64_t update) {
    if (whole.log.empty()) whole.run(task.arguments("whole", options));
    std::filesystem::remove_all(task.scratch / "run");
    InProcess process{hook};
    const Outcome stopped = process.run(task.arguments("run", options));
    ASSERT_EQ(stopped.exitStatus(), 143);
    ASSERT_EQ(stopped.progress.updates, update);
    process.onLaunch = {};
    ASSERT_EQ(process.run(task.arguments("run", options + " --cpu-threads 3")).exitStatus(), 0);
    EXPECT_EQ(task.state("run"), task.state("whole")) << "stopped at update " << update;
    EXPECT_EQ(test::trainingLines(process.log), test::trainingLines(whole.log));
  }

  test::ToyTask task{36};
  InProcess whole;
};

// Each update has two slices, and each slice one cross-entropy.
TEST_F(Resume, IsExactAfterAStopInEitherSliceOfEveryUpdate) {
  for (int slice = 0; slice < 2 * 12; ++slice) {
    expectExact("--after 12u --disp-freq 3 --save-freq 4", stopBefore<kernels::CrossEntropy>(slice),
                slice / 2);
  }
}

// A stop in the last apply of an epoch saves before the epoch's end, and one in the next compute,
// above, after it.
TEST_F(Resume, IsExactAfterAStopInEveryApply) {
  for (int update = 0; update < 10; ++update) {
    expectExact(
        "--after 2e --disp-freq 3 --transformer-preprocess n --transformer-postprocess da "
        "--transformer-postprocess-top n --tied-embeddings-all false --exponential-smoothing 0",
        stopBefore<kernels::Adam>(update), update + 1);
  }
}

TEST_F(Resume, AStopAtAnyOperationEndsTheStepThere) {
  int launches = 0;
  InProcess{[&](auto&, auto&) { ++launches; }}.run(task.arguments("whole", "--after 1u"));
  for (int stopAt = 0; stopAt < launches - 1; stopAt += 5) {
    std::filesystem::remove_all(task.scratch / "run");
    int seen = 0;
    InProcess process{[&](auto&, StopSource& stop) {
      if (seen++ == stopAt) stop.requestStop();
    }};
    try {
      EXPECT_EQ(process.run(task.arguments("run", "--after 1u")).progress.updates, 0U);
    } catch (const Stopped&) {
      EXPECT_THAT(test::namesIn(task.scratch / "run"), testing::IsEmpty()) << "while initialising";
    }
    EXPECT_EQ(seen, stopAt + 1);
    InProcess().run(task.arguments("run", "--after 1u"));
    ASSERT_EQ(task.state("run"), task.state("whole")) << stopAt;
  }
}

TEST_F(Resume, ADrawnSeedSurvivesEvenFromBeforeTheFirstUpdate) {
  const auto seedOf = [&](const std::string& folder) {
    return readProgressFile(FileSystem::posix(), task.model(folder).string() + ".progress.yml")
        .seed;
  };
  const auto arguments = task.arguments("run", "--seed 0 --after 8u");
  InProcess{stopBefore<kernels::Embed>(0)}.run(arguments);
  const std::uint64_t seed = seedOf("run");
  InProcess{stopBefore<kernels::Adam>(3)}.run(arguments);
  InProcess().run(arguments);

  InProcess().run(task.arguments("whole", "--after 8u --seed " + std::to_string(seed)));
  EXPECT_EQ(task.state("run"), task.state("whole"));
  InProcess().run(task.arguments("other", "--after 1u --seed 0"));
  EXPECT_NE(seedOf("other"), seed);
}

TEST_F(Resume, AFinishedRunChangesNothingAndGoesOnIfItsEndMoves) {
  InProcess().run(task.arguments("run", "--after 1e --save-freq 2"));
  const auto before = test::snapshot(task.scratch / "run");
  EXPECT_EQ(InProcess().run(task.arguments("run", "--after 1e --save-freq 2")).exitStatus(), 0);
  EXPECT_EQ(test::snapshot(task.scratch / "run"), before);

  InProcess().run(task.arguments("run", "--after 9u"));
  InProcess().run(task.arguments("whole", "--after 9u"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}

TEST_F(Resume, WhatTheSavedStateCannotFollowIsRefusedWithBothValues) {
  InProcess().run(task.arguments("run", "--after 2u"));
  EXPECT_THAT(errorOf("--transformer-heads 4"),
              HasSubstr("--transformer-heads is '4' but was '2'"));
  EXPECT_THAT(errorOf("--seed 2"), HasSubstr("--seed is '2' but was '1'"));
  EXPECT_THAT(errorOf("--mini-batch 4"),
              ContainsRegex("--mini-batch is '4' but was '8'.*--no-restore-corpus"));
  const std::string words = test::slurp(task.scratch / "vocab.txt");
  task.scratch.write("vocab.txt", std::string(words).replace(words.find("w0\nw1"), 5, "w1\nw0"));
  EXPECT_THAT(errorOf("--no-restore-corpus"), HasSubstr("--vocabs list other tokens"));
  task.scratch.write("vocab.txt", words);
  std::string text = test::slurp(task.scratch / "trg.txt");
  task.scratch.write("trg.txt", text.insert(0, "w1 "));
  EXPECT_THAT(errorOf(""), ContainsRegex("training text.*has changed.*--no-restore-corpus"));

  InProcess process;
  const Outcome outcome =
      process.run(task.arguments("run", "--no-restore-corpus --after 3u -l 0.5 --sighup report"));
  EXPECT_EQ(outcome.progress.samplesInEpoch, 8U);
  EXPECT_THAT(process.log, HasSubstr("--learn-rate is '0.5' but was '0.01'"));
  EXPECT_THAT(process.log, HasSubstr("--sighup is 'report' but was ''"));
  EXPECT_EQ(InProcess()
                .run(task.arguments("run", "--no-restore-corpus --after 4u"))
                .progress.samplesInEpoch,
            16U)
      << "left in the command, it doesn't start each resume's epoch again";
}

TEST_F(Resume, APretrainedModelIsNeededOnlyAtTheStart) {
  InProcess teacher;
  teacher.run(task.arguments("teacher", "--after 60u"));
  const test::Arguments pretrained{"--pretrained-model", task.model("teacher")};
  using test::operator+;
  EXPECT_THAT(test::messageOf<InputError>(
                  [&] { InProcess().run(task.arguments("run", "--dim-emb 8") + pretrained); }),
              HasSubstr("Wemb is float32 [22, 16], but the model needs float32 [22, 8]"));
  EXPECT_THAT(test::namesIn(task.scratch / "run"), testing::IsEmpty());

  InProcess student;
  student.run(task.arguments("run", "--after 1u") + pretrained);
  EXPECT_LT(test::costsIn(student.log).front(), test::costsIn(teacher.log).front() - 0.5);
  std::filesystem::remove_all(task.scratch / "teacher");
  EXPECT_EQ(student.run(task.arguments("run", "--after 2u") + pretrained).progress.updates, 2U);
}

TEST_F(Resume, TheCommittedSampleOfFormatVersion1Opens) {
  const Path sample = test::sourcePath("tests/samples/checkpoint-v1");
  std::filesystem::copy(sample, task.scratch.path(), std::filesystem::copy_options::recursive);
  const auto run = [&](const std::string& model) {
    const std::string text = sample / "text.txt";
    const std::string words = sample / "words.txt";
    InProcess process;
    process.run({"-c", sample / "options.yml", "-t", text, text, "-v", words, words, "-m",
                 task.scratch / model});
    return test::costsIn(process.log);
  };
  // The sample's receipt says that the model was published, so its absence is noticed.
  EXPECT_THAT(test::messageOf<InputError>([&] { run("model.npz"); }),
              testing::HasSubstr("has been removed"));
  std::filesystem::copy(sample / "model.npz.checkpoints/00000001/model.npz", task.scratch.path());
  // Another processor may round otherwise, so the costs are compared, not the bits.
  const std::vector<double> fresh = run("fresh.npz");
  ASSERT_EQ(fresh.size(), 4U);
  EXPECT_THAT(run("model.npz"), testing::Pointwise(testing::DoubleNear(1e-4),
                                                   std::vector(fresh.begin() + 1, fresh.end())));
}

}  // namespace
}  // namespace fermata::trainer
