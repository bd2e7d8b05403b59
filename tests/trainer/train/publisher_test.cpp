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
  /// To update 4, with generations at 2 and 4.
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
              ElementsAre("00000002", "00000003", "last-run.yml", "lock", "published.yml"));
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
  EXPECT_THAT(refusal(),
              ContainsRegex("model.npz' has been changed.*this run's is '.*00000001/model.npz'"));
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

TEST_F(Publishing, AReceiptThatIsCutShortAnywhereCostsNothing) {
  run();
  const std::string expected = task.state("run");
  const Path file = model + ".checkpoints/published.yml";
  const std::string receipt = test::slurp(file);
  for (std::size_t size = 0; size < receipt.size(); size += 5) {
    test::overwrite(file, receipt.substr(0, size));
    ASSERT_EQ(run().exitStatus(), 0) << size;
    ASSERT_EQ(task.state("run"), expected) << size;
  }
}

TEST_F(Publishing, AReceiptFromALaterReleaseIsRefused) {
  run();
  test::overwrite(model + ".checkpoints/published.yml", "version: 2\n");
  EXPECT_THAT(refusal(), HasSubstr("published.yml' has format version 2"));
}

using test::MemoryFileSystem;

/// Resumes from update 1 and goes on to 2, with a failure at `call`; then reboots and reruns.
/// Returns the published files, or nothing once `call` lies beyond the end.
std::optional<std::string> publishedAfterFailure(const test::ToyTask& task, int call, bool links,
                                                 MemoryFileSystem::Loss loss) {
  MemoryFileSystem files;
  files.supportsLinks = links;
  Path folder = "/";
  for (const Path& part : task.scratch.path().relative_path()) {
    files.makeDirectory(folder / part);
    files.syncDirectory(std::exchange(folder, folder / part));
  }
  const auto run = [&](const std::string& after) {
    InProcess{.files = &files}.run(task.arguments(
        ".",
        task.validation() +
            "--valid-metrics perplexity --valid-freq 1 --save-freq 1 --overwrite false --after " +
            after));
  };
  run("1u");
  files.failCall(call, true);
  test::messageOf<std::runtime_error>([&] { run("2u"); });  // Not every failure ends the run.
  if (call >= 0 && !files.hasFailed()) return std::nullopt;
  files.reboot(loss);
  run("2u");

  std::string published;
  for (const char* name :
       {"model.npz", "model.iter2.npz", "model.npz.optimizer.npz", "model.npz.progress.yml",
        "model.npz.yml", "model.npz.best-perplexity.npz"}) {
    published += readFile(files, folder / name);
  }
  return published;
}

TEST_F(Publishing, AFailureOrPowerCutAtAnyCallEndsInTheSameFiles) {
  using Loss = MemoryFileSystem::Loss;
  const std::optional<std::string> expected = publishedAfterFailure(task, -1, true, Loss::Nothing);
  for (const auto& [links, loss] : {std::pair{true, Loss::DataAndNames}, {false, Loss::Data}}) {
    int call = 0;
    while (const auto published = publishedAfterFailure(task, call, links, loss)) {
      ASSERT_TRUE(published == expected) << "call " << call;
      ++call;
    }
    EXPECT_GT(call, 100);
  }
}

}  // namespace
}  // namespace fermata::trainer
