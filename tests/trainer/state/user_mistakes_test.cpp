// These tests make the mistakes that users make with a run's files and command, and check that
// nothing is lost.
#include <gmock/gmock.h>

#include <climits>

#include "base/text.hpp"
#include "support/forwarding_file_system.hpp"
#include "support/in_process.hpp"
#include "trainer/commands/config_files.hpp"
#include "trainer/commands/settings.hpp"
#include "trainer/state/model_status.hpp"

namespace fermata::trainer {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using test::operator+;

/// Fails one rename and all later ones, which leaves the files as a kill at that moment would.
struct DyingDisk : test::ForwardingFileSystem {
  void rename(const Path& from, const Path& to) override {
    if (to.filename() == fatalName) renamesLeft = 0;
    if (renamesLeft-- <= 0) throw std::system_error(std::make_error_code(std::errc::io_error));
    posix().rename(from, to);
  }

  int renamesLeft = INT_MAX;
  std::string fatalName;
};

class UserMistakes : public testing::Test {
 protected:
  Outcome run(const std::string& options, const std::string& in = "run") {
    process.log.clear();
    return process.run(task.arguments(in, options));
  }

  void runOn(DyingDisk& disk, const std::string& options) {
    test::messageOf<std::runtime_error>(
        [&] { test::InProcess{.files = &disk}.run(task.arguments("run", options)); });
  }

  /// Ends the run after its first commit, but before that commit is published.
  void runUntilPublish(const std::string& options) {
    DyingDisk disk;
    disk.fatalName = "model.npz";
    runOn(disk, options);
    ASSERT_LT(disk.renamesLeft, 0);
  }

  std::string refusal(const std::string& options) {
    const auto before = test::savedState(folder);
    std::string message = test::messageOf<InputError>([&] { run(options); });
    EXPECT_EQ(test::savedState(folder), before);
    return message;
  }

  std::string undisturbed(const std::string& options) {
    fs::remove_all(task.scratch / "undisturbed");
    test::InProcess().run(task.arguments("undisturbed", options));
    return task.state("undisturbed");
  }

  /// Copies the backup over the run. It either writes through links as `cp -r` does, or replaces
  /// files as `rsync` does.
  void restoreBackup(bool throughLinks) {
    for (const auto& entry : fs::recursive_directory_iterator(task.scratch / "backup")) {
      const Path to = folder / entry.path().lexically_relative(task.scratch / "backup");
      if (entry.is_directory()) {
        fs::create_directory(to);
        continue;
      }
      if (!throughLinks) fs::remove(to);
      test::overwrite(to, test::slurp(entry));
    }
  }

  RunStatus status() const { return statusOf(FileSystem::posix(), model, {}); }

  test::ToyTask task{36};
  test::InProcess process;
  Path folder = task.scratch / "run";
  std::string model = task.model("run");
};

TEST_F(UserMistakes, AModelCopiedOverTheOnlyCheckpointIsWrittenAgainWithTheSameBits) {
  for (const std::string options : {"", "--exponential-smoothing 0 "}) {
    fs::remove_all(folder);
    run(options + "--after 3u");
    const std::string saved = task.state("run");
    run("--after 1u --seed 5", "other");
    test::overwrite(model, test::slurp(task.model("other")));
    EXPECT_THAT(refusal(options + "--after 3u"), HasSubstr("move it away"));
    fs::remove(model);
    EXPECT_THAT(refusal(options + "--transformer-heads 4"), HasSubstr("is '4' but was '2'"));
    EXPECT_EQ(status().saved.value().progress.updates, 3U);

    run(options + "--after 3u");
    EXPECT_EQ(task.state("run"), saved);
    EXPECT_TRUE(status().verifies());
    test::overwrite(model, "no model at all");
    run(options + "--after 6u");
    EXPECT_THAT(process.log, HasSubstr("Resuming at update 3"));
    EXPECT_EQ(test::slurp(model + ".damaged"), "no model at all");
    EXPECT_EQ(task.state("run"), undisturbed(options + "--after 6u"));
  }
}

TEST_F(UserMistakes, ABackupThatIsCopiedBackIsWhatTheRunGoesOnFrom) {
  const std::string expected = undisturbed("--after 9u");
  for (const char* saves : {"1", "4", "100"}) {
    for (const bool throughLinks : {false, true}) {
      for (const char* name : {"run", "backup"}) fs::remove_all(task.scratch / name);
      run("--after 2u");
      fs::copy(folder, task.scratch / "backup", fs::copy_options::recursive);
      run(std::string("--after 6u --learn-rate 1 --save-freq ") + saves);
      restoreBackup(throughLinks);
      EXPECT_EQ(status().saved.value().progress.updates, 2U);
      run("--after 2u");
      run("--after 9u");
      EXPECT_THAT(process.log, HasSubstr("Resuming at update 2"));
      EXPECT_EQ(task.state("run"), expected);
      EXPECT_EQ(status().checkpoints.size(), 2U);
      EXPECT_EQ(status().checkpoints.back().id, 1U);
    }
  }
}

TEST_F(UserMistakes, ABackupStaysRestoredWhereverItsFirstSaveIsCutShort) {
  const std::string expected = undisturbed("--after 7u");
  run("--after 2u");
  fs::copy(folder, task.scratch / "backup", fs::copy_options::recursive);
  run("--after 6u --learn-rate 1");
  fs::rename(folder, task.scratch / "diverged");
  for (const char* lacking : {"nothing", "model.npz.checkpoints"}) {
    fs::remove_all(Path(task.scratch / "backup") / lacking);
    DyingDisk disk;
    for (int renames = 0; renames == 0 || disk.renamesLeft < 0; ++renames) {
      fs::remove_all(folder);
      fs::copy(task.scratch / "diverged", folder, fs::copy_options::recursive);
      restoreBackup(false);
      fs::remove(model + ".decoder.yml");  // This makes the start publish too.
      disk.renamesLeft = renames;
      runOn(disk, "--after 3u");
      ASSERT_THAT(status().saved.value().progress.updates, testing::AnyOf(2U, 3U)) << renames;
      run("--after 7u");
      ASSERT_EQ(task.state("run"), expected) << lacking << renames;
    }
  }
}

TEST_F(UserMistakes, APublishThatRelease010LeftUnfinishedIsNoBackup) {
  run("--after 2u");
  runUntilPublish("--after 4u");
  fs::rename(model + ".checkpoints/superseded.yml", model + ".checkpoints/published.yml");
  EXPECT_EQ(status().saved.value().progress.updates, 4U);
  run("--after 5u");
  EXPECT_THAT(process.log, HasSubstr("Resuming at update 4"));
}

TEST_F(UserMistakes, TheRememberedOptionsAreThoseOfASaveThatWasNotYetPublished) {
  const auto rate = [&] { return readOptions({"-m", model}).options.text("learn-rate"); };
  for (const bool hadStore : {true, false}) {
    fs::remove_all(folder);
    run("--after 2u");
    if (!hadStore) fs::remove_all(model + ".checkpoints");
    runUntilPublish("--after 1u --no-reload --learn-rate 0.02");
    EXPECT_EQ(rate(), "0.02");
  }
  run("--after 2u");
  runUntilPublish("--after 3u --learn-rate 0.02");
  test::overwrite(model + ".yml", "learn-rate: 0.03\n");
  EXPECT_EQ(rate(), "0.03");
}

TEST_F(UserMistakes, WhatTheUserPutUnderTheRunsNamesIsSetAsideAndNeverLost) {
  const std::string options = task.validation() + "--overwrite false --save-freq 2 --valid-freq 2 ";
  const std::vector<std::string> names{"model.npz.yml", "model.npz.decoder.yml", "model.iter2.npz",
                                       "model.npz.best-chrf.npz",
                                       "model.npz.best-chrf.npz.decoder.yml"};
  fs::create_directories(folder / "model.npz.corpus");
  for (const std::string& name : names) test::overwrite(folder / name, "seed: 1");
  for (const char* name : {"model.npz.tmp", "model.npz.yml.old", "model.npz.corpus/my.piece"})
    test::overwrite(folder / name, "mine");
  fs::create_symlink("elsewhere", folder / "model.iter4.npz");
  run(options + "--after 6u");

  for (const std::string& name : names)
    EXPECT_EQ(test::slurp(folder / (name + (name == names[0] ? ".old2" : ".old"))), "seed: 1");
  for (const char* name : {"model.npz.tmp", "model.npz.yml.old", "model.npz.corpus/my.piece"})
    EXPECT_EQ(test::slurp(folder / name), "mine");
  EXPECT_EQ(fs::read_symlink(folder / "model.iter4.npz.old"), "elsewhere");

  run(options + "--after 12u");
  EXPECT_THAT(process.log, testing::Not(HasSubstr(".old")));
}

TEST_F(UserMistakes, AModelThatIsPutThereWhileTheRunGoesOnIsSetAsideToo) {
  run("--after 1u");
  process.onLaunch =
      test::beforeLaunch<kernels::Adam>(0, [&](StopSource&) { test::overwrite(model, "mine"); });
  run("--after 3u");
  EXPECT_EQ(test::slurp(model + ".old"), "mine");
  EXPECT_EQ(task.state("run"), undisturbed("--after 3u"));
}

TEST_F(UserMistakes, LinksToOtherDisksOutlastBadInputAndAreWrittenThrough) {
  fs::create_directory(folder);
  for (const std::string ending : {".checkpoints", ".corpus"}) {
    fs::create_directory(task.scratch / ending);
    fs::create_directory_symlink(task.scratch / ending, model + ending);
  }
  const std::string vocabulary = folder / "built.txt";
  fs::create_symlink(task.scratch / "shared.txt", vocabulary);
  const std::string options = "--after 1u -v " + vocabulary + " " + vocabulary;
  EXPECT_THROW(run(options + " --max-length 2 -t " + vocabulary + " " + (task.scratch / "src.txt")),
               InputError);
  EXPECT_THROW(run("-t " + (task.scratch / "valid.src") + " " + (task.scratch / "src.txt")),
               InputError);
  run(options);
  for (const std::string& link : {model + ".checkpoints", model + ".corpus", vocabulary})
    EXPECT_TRUE(fs::is_symlink(link) && fs::exists(link)) << link;

  fs::create_directory(task.scratch / "linked");
  fs::create_symlink(task.scratch / "far.npz", task.model("linked"));
  EXPECT_THAT(test::messageOf<InputError>([&] { run("", "linked"); }), HasSubstr("is a link"));
}

TEST_F(UserMistakes, NoReloadDiscardsARunOnceAndThenNamesBothWaysOn) {
  run("--after 2u");
  const std::string command = "--after 6u --no-reload --learn-rate 0.02";
  process.onLaunch = test::beforeLaunch<kernels::Adam>(
      0, [](StopSource&) { throw std::runtime_error("as if killed"); });
  EXPECT_THROW(run(command), std::runtime_error);
  process.onLaunch = test::stopBefore<kernels::Adam>(2);
  EXPECT_EQ(run(command).progress.updates, 3U);
  process.onLaunch = {};
  const std::string moved = task.scratch.write("moved.txt", test::slurp(task.scratch / "src.txt"));
  EXPECT_THAT(refusal(command + " --cpu-threads 2 -t " + moved + " " + (task.scratch / "trg.txt")),
              testing::ContainsRegex("update 3.*leave --no-reload out.*remove '.*checkpoints'"));
  run("--after 6u --learn-rate 0.02");
  EXPECT_EQ(task.state("run"), undisturbed("--after 6u --learn-rate 0.02"));
}

TEST_F(UserMistakes, NoReloadKeepsItsOwnFinishedModelItsInputAndTheBestModels) {
  const std::string command = task.validation() + "--after 2u --no-reload --seed 0";
  for (const std::string& again : {command, command + " --after 3u --pretrained-model " + model}) {
    fs::remove_all(folder);
    run(command);
    const std::string finished = test::slurp(model);
    run(again);
    EXPECT_TRUE(test::slurp(model + ".old") == finished);
    EXPECT_TRUE(test::slurp(model + ".best-chrf.npz.old") == finished);
  }
}

TEST_F(UserMistakes, GoingBackKeepsALaterBestModelUntilTheRunHasCaughtUpWithIt) {
  const std::string options = task.validation() + "--valid-freq 2 --save-freq 2 --after ";
  const std::string best = model + ".best-ce-mean-words.npz";
  run(options + "2u");
  run(options + "6u --save-freq 0");
  const std::string later = test::slurp(best);
  fs::remove_all(model + ".checkpoints/00000002");
  run(options + "4u");
  EXPECT_TRUE(test::slurp(best + ".old") == later && test::slurp(best) != later);
  run(options + "6u");
  EXPECT_TRUE(test::slurp(best) == later);
  EXPECT_FALSE(fs::exists(best + ".old"));
}

TEST_F(UserMistakes, ARunThatHasGoneBackFromItsEndIsNotSaidToHaveReachedIt) {
  run("--after 4u --save-freq 2");
  fs::remove_all(model + ".checkpoints/00000002");
  EXPECT_THAT(status().reason, HasSubstr("damaged or gone"));
}

TEST_F(UserMistakes, TheTranslationsReplaceOnlyEarlierOnesOfTheRun) {
  const std::string output = task.scratch.write("dev.out", "a reference");
  run(task.validation() + "--after 6u --valid-freq 1 --valid-translation-output " + output);
  EXPECT_EQ(test::slurp(output + ".old"), "a reference");
  EXPECT_FALSE(fs::exists(output + ".old2"));
}

TEST_F(UserMistakes, TheDecodersConfigOfACopyTakesTheCopysModel) {
  run("--after 1u");
  fs::copy(folder, task.scratch / "copy", fs::copy_options::recursive);
  const std::string config = task.model("copy").string() + ".decoder.yml";
  EXPECT_EQ(readOptions({"decode", "-c", config}).options.text("models"), task.model("copy"));
  test::overwrite(config, "models: [chosen.npz]\n");
  EXPECT_EQ(readOptions({"decode", "-c", config}).options.text("models"), "chosen.npz");
}

TEST_F(UserMistakes, BadInputLeavesEvenAnUnfinishedPublishAndAThirdGenerationAsTheyAre) {
  run("--save-freq 1 --after 2u");
  process.onLaunch = test::stopBefore<kernels::Adam>(0);
  run("--save-freq 1 --after 9u");
  process.onLaunch = {};
  fs::remove(model + ".decoder.yml");
  ASSERT_EQ(status().checkpoints.size(), 3U);
  EXPECT_THAT(refusal("--mini-batch 4"), HasSubstr("--no-restore-corpus"));
}

TEST_F(UserMistakes, AProgressFileWithoutAnyOneOfItsKeysIsRefusedByThatName) {
  run("--after 1u");
  fs::remove_all(model + ".checkpoints");
  const std::string whole = test::slurp(model + ".progress.yml");
  for (const std::string key : {"batches", "cost-sum", "seed", "device", "scheduler", "text-xxh3",
                                "batch-bytes", "order", "files-xxh3", "model.npz.optimizer.npz"}) {
    test::overwrite(model + ".progress.yml", replaceAll(replaceAll(whole, " " + key + ":", " x:"),
                                                        "\n" + key + ":", "\nx:"));
    EXPECT_THAT(refusal("--after 2u"), HasSubstr("lacks the key '" + key + "'"));
    EXPECT_THAT(status().checkpoints.at(0).damage, HasSubstr(key));
  }
  test::overwrite(model + ".progress.yml", replaceAll(whole, "version: 3", "version: 1"));
  EXPECT_THAT(refusal("--after 2u"), HasSubstr("format version"));
}

TEST_F(UserMistakes, ALaterStartInheritsNoSignalActionAndACopyNoOutputPath) {
  const std::string log = task.scratch / "train.log";
  run("--after 1u --sigterm exit-immediately --stop-exit-code 0 --quiet --log " + log +
      " --valid-log " + log + " --valid-translation-output out.txt");
  const Settings same = makeSettings(readOptions({"-m", model}));
  EXPECT_TRUE(same.signals.actions.empty() && !same.signals.exitStatus && !same.log.quiet);
  EXPECT_EQ(same.log.file, log);

  fs::copy(folder, task.scratch / "copy", fs::copy_options::recursive);
  const test::Arguments copy{"-m", task.model("copy")};
  for (const test::Arguments& command : {copy, copy + test::Arguments{"-c", model + ".yml"}}) {
    const Settings other = makeSettings(readOptions(command));
    EXPECT_TRUE(other.log.file.empty() && other.log.validationFile.empty());
    EXPECT_EQ(other.train.validation.translationOutput, "");
    EXPECT_EQ(other.train.architecture.width, 16);
  }
}

TEST_F(UserMistakes, ARunSavesEveryQuarterOfAnHourUnlessItIsGivenATime) {
  using namespace std::chrono_literals;
  for (const auto& [given, interval] :
       {std::pair{"5000u", 900s}, {"0", 900s}, {"5000u,1h", 3600s}, {"0s", 0s}}) {
    const Settings settings =
        makeSettings(readOptions(task.arguments("run", std::string("--save-freq ") + given)));
    EXPECT_EQ(settings.train.schedule.saveInterval, interval);
    EXPECT_THAT(settings.remarks,
                testing::Contains(HasSubstr("every 15 min")).Times(interval == 900s ? 1 : 0));
    EXPECT_THAT(settings.train.optionsYaml, testing::Not(HasSubstr("15min")));
  }
}

}  // namespace
}  // namespace fermata::trainer
