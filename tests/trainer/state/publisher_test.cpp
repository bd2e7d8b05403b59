#include <gmock/gmock.h>

#include "support/in_process.hpp"
#include "support/memory_file_system.hpp"

namespace fermata::trainer {
namespace {

namespace fs = std::filesystem;
using test::InProcess;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

class Publishing : public testing::Test {
 protected:
  /// Trains up to update 4, and saves at updates 2 and 4.
  Outcome run(const std::string& more = "") {
    return process.run(task.arguments("run", "--after 4u --save-freq 2 " + more));
  }

  std::string refusal() {
    const auto before = test::snapshot(task.scratch / "run");
    std::string message = test::messageOf<InputError>([&] { run(); });
    EXPECT_EQ(test::snapshot(task.scratch / "run"), before);
    return message;
  }

  test::ToyTask task{36};
  InProcess process;
  std::string model = task.model("run");
};

TEST_F(Publishing, FilesHaveMariansNames) {
  run("--overwrite false --after 5u");
  EXPECT_THAT(test::namesIn(task.scratch / "run"),
              ElementsAre("model.iter2.npz", "model.iter4.npz", "model.npz",
                          "model.npz.checkpoints", "model.npz.corpus", "model.npz.decoder.yml",
                          "model.npz.optimizer.npz", "model.npz.progress.yml", "model.npz.yml"));
  EXPECT_THAT(test::namesIn(model + ".checkpoints"),
              ElementsAre("00000002", "00000003", "last-run.yml", "lock", "published.yml",
                          "superseded.yml"));
  process.run(task.arguments("short", "--after 2u"));
  EXPECT_EQ(test::slurp(task.scratch / "run/model.iter2.npz"), test::slurp(task.model("short")));
}

TEST_F(Publishing, AFlippedBitIsSetAsideAndTheRunFallsBack) {
  run();
  const std::string expected = task.state("run");
  test::flipBit(model + ".optimizer.npz", 5000);
  run();
  EXPECT_THAT(process.log, HasSubstr("00000002' is damaged"));
  EXPECT_THAT(process.log, HasSubstr("Resuming at update 2"));
  EXPECT_TRUE(fs::exists(model + ".optimizer.npz.damaged"));
  EXPECT_EQ(task.state("run"), expected);
}

TEST_F(Publishing, ALostManifestOrGenerationFallsBackToo) {
  run();
  const std::string expected = task.state("run");
  for (const char* lost : {"00000002/manifest.yml", "00000003"}) {
    ASSERT_GT(fs::remove_all(Path(model + ".checkpoints") / lost), 0U);
    process.log.clear();
    run();
    EXPECT_THAT(process.log, HasSubstr("Resuming at update 2"));
    EXPECT_EQ(task.state("run"), expected);
  }
}

TEST_F(Publishing, SmallFilesThatAreCutShortOrMissingComeBack) {
  run();
  const std::string expected = task.state("run");
  fs::resize_file(model + ".progress.yml", 100);
  run();
  EXPECT_EQ(task.state("run"), expected);
  fs::remove(model + ".decoder.yml");
  run();
  EXPECT_TRUE(fs::exists(model + ".decoder.yml"));
}

TEST_F(Publishing, CopyingOverTheModelSparesTheNumberedOnes) {
  run("--overwrite false");
  const std::string last = test::slurp(model);
  test::overwrite(model, "something else");
  EXPECT_TRUE(test::slurp(task.scratch / "run/model.iter4.npz") == last);
}

TEST_F(Publishing, AModelThatTheUserCopiedOverOursIsNeverOverwritten) {
  run();
  process.run(task.arguments("other", "--after 1u --seed 5"));
  test::overwrite(model, test::slurp(task.model("other")));
  EXPECT_THAT(refusal(), ContainsRegex("model.npz' has been changed.*move it away"));
}

TEST_F(Publishing, ARemovedModelIsNotBroughtBackInSilence) {
  run();
  fs::remove(model);
  EXPECT_THAT(refusal(), HasSubstr("model.npz' has been removed"));
  fs::copy(model + ".checkpoints/00000002/model.npz", model);
  EXPECT_EQ(run().exitStatus(), 0);
}

TEST_F(Publishing, AnEarlierModelOfOursPutInItsPlaceIsNotOverwrittenEither) {
  run("--overwrite false");
  fs::rename(task.scratch / "run/model.iter2.npz", model);
  EXPECT_THAT(refusal(), HasSubstr("model.npz' has been changed"));
}

TEST_F(Publishing, AModelWithoutTheRestOfItsSetIsSomebodyElses) {
  run();
  fs::remove_all(model + ".checkpoints");
  fs::remove(model + ".optimizer.npz");
  EXPECT_THAT(refusal(), HasSubstr("--pretrained-model"));
}

TEST_F(Publishing, AnEditedDecoderConfigSurvivesARerun) {
  run();
  test::overwrite(model + ".decoder.yml", "beam-size: 4\n");
  EXPECT_EQ(run().exitStatus(), 0);
  EXPECT_EQ(test::slurp(model + ".decoder.yml"), "beam-size: 4\n");
  EXPECT_THAT(process.log, HasSubstr("decoder.yml' was edited"));
}

TEST_F(Publishing, APublishRecordThatIsCutShortAnywhereCostsNothing) {
  run();
  const std::string expected = task.state("run");
  const Path file = model + ".checkpoints/published.yml";
  const std::string published = test::slurp(file);
  for (std::size_t size = 0; size < published.size(); size += 5) {
    test::overwrite(file, published.substr(0, size));
    ASSERT_EQ(run().exitStatus(), 0) << size;
    ASSERT_EQ(task.state("run"), expected) << size;
  }
}

TEST_F(Publishing, APublishRecordFromALaterReleaseIsRefused) {
  run();
  test::overwrite(model + ".checkpoints/published.yml", "version: 2\n");
  EXPECT_THAT(refusal(), HasSubstr("published.yml' has format version 2"));
}

TEST_F(Publishing, ASaveAfterAValidationAloneWritesNoTensorAgain) {
  const auto arguments = [&](const char* more) {
    return task.arguments("run", task.validation() + "--valid-freq 2 --after 2u " + more);
  };
  for (const char* change : {"", "--exponential-smoothing 0"}) {
    fs::remove_all(task.scratch / "run");
    InProcess{test::stopBefore<kernels::TopK>(0)}.run(arguments(""));
    fs::create_hard_link(model + ".optimizer.npz", task.scratch / "run/before");
    EXPECT_TRUE(process.run(arguments(change)).progress.finished);
    EXPECT_EQ(fs::equivalent(model + ".optimizer.npz", task.scratch / "run/before"), *change == 0);
  }
}

TEST_F(Publishing, ALackOfRoomIsForeseen) {
  for (const auto& [free, warning] : std::map<std::uint64_t, std::string>{
           {1000, "Saving will fail: "}, {200'000, "A later save will fail: "}, {1'000'000, ""}}) {
    test::MemoryFileSystem files;
    files.room = free;
    files.makeDirectories(task.scratch / "run");
    process = {.files = &files};
    run();
    EXPECT_EQ(process.log.find(" will fail") == std::string::npos, warning.empty()) << process.log;
    EXPECT_THAT(process.log, HasSubstr(warning));
  }
}

}  // namespace
}  // namespace fermata::trainer
