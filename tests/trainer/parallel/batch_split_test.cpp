// These tests move runs between numbers of CPU ranks, which are threads.
#include <gmock/gmock.h>

#include "support/threaded_ranks.hpp"
#include "trainer/state/training_state.hpp"

namespace fermata::trainer {
namespace {

class BatchParts : public testing::Test {
 protected:
  /// Trains up to update `end`, and returns the log.
  std::string train(const std::string& folder, int count, int end, const std::string& more = "") {
    test::ThreadedRanks ranks(count);
    EXPECT_THAT(ranks.train(task.arguments(folder, more + " --after " + std::to_string(end))),
                testing::Each(0))
        << ranks[0].error;
    return ranks[0].process.log;
  }

  Path progressFile() const { return task.model("run").string() + ".progress.yml"; }
  int savedParts() const {
    return readProgressFile(FileSystem::posix(), progressFile()).batchParts;
  }

  static auto says(const std::string& text) { return testing::HasSubstr(text); }
  static auto keepsItsBits() { return testing::Not(says("rounding")); }

  test::ToyTask task{34};
};

TEST_F(BatchParts, ARunThatExpectsToGrowHasTheSameBitsOnEachCountThatTheLogNames) {
  const std::string fit = " --mini-batch-fit -w 1 --mini-batch 40 --transformer-dim-ffn 2048 ";
  const std::vector<std::tuple<int, std::vector<int>, std::string, std::string>> cases{
      {3, {3, 1}, "1 or 3", ""},
      {6, {2, 6, 1}, "1, 2 or 6", task.student()},
      {12, {4, 2}, "1, 2, 4 or 12", ""},
      {2, {2, 1}, "1 or 2", fit + "--optimizer-delay 1"}};
  for (const auto& [parts, counts, named, more] : cases) {
    const std::string option = " --batch-parts " + std::to_string(parts);
    int end = 2;
    EXPECT_THAT(train("run", 1, end, more + option), says("the same on " + named + " devices"));
    for (const int count : counts) {
      EXPECT_THAT(train("run", count, end += 2, more),
                  testing::AllOf(keepsItsBits(), testing::Not(says("--batch-parts is"))));
    }
    train("whole", counts[0], end, more + option);
    EXPECT_EQ(task.state("run"), task.state("whole")) << parts;
    for (const char* folder : {"run", "whole"}) std::filesystem::remove_all(task.scratch / folder);
  }
}

TEST_F(BatchParts, AnotherCountSplitsTheBatchItsOwnWayAndTheRunRemembersItsParts) {
  std::string log = train("run", 4, 2);
  const std::string onThree = train("run", 3, 4);
  EXPECT_THAT(onThree, says("into 4 parts, which keeps its bits on 1, 2 or 4 devices. On 3 it uses "
                            "3 parts, and so differs by rounding"));
  EXPECT_EQ(savedParts(), 4);
  log += onThree + train("run", 2, 6);
  const std::vector<double> expected = test::costsIn(train("whole", 4, 6));
  EXPECT_THAT(test::costsIn(log), testing::Pointwise(testing::DoubleNear(1e-4), expected));
  EXPECT_NE(task.state("run"), task.state("whole"));
}

TEST_F(BatchParts, TheOptionReplacesTheSavedCountAndSaysSoOnce) {
  EXPECT_THAT(train("run", 1, 1), testing::Not(says("parts")));
  EXPECT_EQ(savedParts(), 1);
  EXPECT_THAT(train("run", 1, 2, "--batch-parts 4"),
              says("--batch-parts is 4 but the run has had 1, so it will differ"));
  EXPECT_THAT(train("run", 2, 3, "--batch-parts 4"), keepsItsBits());
  EXPECT_EQ(savedParts(), 4);
  EXPECT_THAT(test::messageOf<InputError>(
                  [&] { test::InProcess().run(task.arguments("run", "--batch-parts 0")); }),
              says("--batch-parts"));
}

TEST_F(BatchParts, ARunThatHasSavedNoCountTakesThePresentOne) {
  const auto saveAs = [&](const std::string& line) {
    std::filesystem::remove_all(task.scratch / "run");
    train("run", 1, 1);
    std::filesystem::remove_all(task.model("run").string() + ".checkpoints");
    std::string text = test::slurp(progressFile());
    const std::string saved = "  batch-parts: 1\n";
    std::filesystem::remove(progressFile());
    test::overwrite(progressFile(), text.replace(text.find(saved), saved.size(), line));
  };
  saveAs("");
  EXPECT_THAT(train("run", 1, 2), keepsItsBits());
  saveAs("");
  EXPECT_THAT(train("run", 2, 2), says(", on 2 ranks' but was 'CPU"));
  EXPECT_EQ(savedParts(), 2);
  for (const char* bad : {"  batch-parts: -1\n", "  batch-parts: many\n"}) {
    saveAs(bad);
    EXPECT_THAT(test::messageOf<InputError>([&] { savedParts(); }),
                says("progress.yml' is malformed"));
  }
}

}  // namespace
}  // namespace fermata::trainer
