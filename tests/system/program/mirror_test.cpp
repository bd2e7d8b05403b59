// These tests give the real program a folder as its mirror, and wipe its disk.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>

#include "support/process.hpp"

namespace fermata::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class MirroredTrainer : public testing::Test {
 protected:
  Arguments mirrored(const std::string& machine, const std::string& more) const {
    return task.arguments(machine, more) + Arguments{"--mirror", mirror};
  }
  std::string train(const std::string& machine, const std::string& more, int status = 0) const {
    return Process(mirrored(machine, more)).outputAtExit(status);
  }
  std::string trainAlone(const std::string& machine, const std::string& more) const {
    return Process(task.arguments(machine, more)).outputAtExit(0);
  }
  /// Puts a copy of the model, optimizer and progress files of one machine on another.
  void copySave(const std::string& from, const std::string& to) const {
    fs::create_directories(task.scratch / to);
    for (const char* ending : {"", ".optimizer.npz", ".progress.yml"}) {
      fs::remove(task.model(to).string() + ending);
      fs::copy_file(task.model(from).string() + ending, task.model(to).string() + ending);
    }
  }
  /// A file in place of the mirror's folder makes each upload fail.
  void breakMirror() const {
    fs::rename(mirror, mirror + ".away");
    overwrite(mirror, "");
  }
  void mendMirror() const {
    fs::remove(mirror);
    fs::rename(mirror + ".away", mirror);
  }

  ToyTask task{40};
  std::string mirror = task.scratch / "the 'mirror'";
  std::string validated = task.validation() + "--valid-freq 2 --early-stopping 0 ";
};

TEST_F(MirroredTrainer, ANewMachineGetsTheVocabulariesTheCorpusAndTheBestModels) {
  const auto options = [&](const std::string& machine) {
    return validated + "--tied-embeddings-all false -v " + (task.scratch / machine) + "/s.yml " +
           (task.scratch / machine) + "/t.yml";
  };
  Process first(mirrored("first", options("first") + " --save-freq 1"));
  const auto hasCorpus = [&] {
    return std::ranges::any_of(fs::recursive_directory_iterator(mirror), [](const auto& entry) {
      return entry.path().parent_path().filename() == "corpus";
    });
  };
  ASSERT_TRUE(first.await("[valid]"));
  for (int uploads = 0; uploads < 4; ++uploads) ASSERT_TRUE(first.await("Mirrored checkpoint"));
  first.signal(SIGTERM);
  first.outputAtExit(143);
  ASSERT_TRUE(hasCorpus());

  Process second(mirrored("second", options("second") + " --valid-freq 1000000"));
  ASSERT_TRUE(second.await("Training started"));
  second.signal(SIGTERM);
  EXPECT_THAT(second.outputAtExit(143), Not(ContainsRegex("Building|Preparing|warn")));
  for (const std::string name :
       {"s.yml", "t.yml", "model.npz.best-chrf.npz", "model.npz.best-chrf.npz.decoder.yml"})
    EXPECT_TRUE(slurp(task.scratch / "second/" + name) == slurp(task.scratch / "first/" + name));
}

TEST_F(MirroredTrainer, FilesThatEachMachineStartsWithDoNotTakeTheRunBack) {
  trainAlone("image", "--after 2u");
  trainAlone("whole", "--after 7u");
  for (const auto& [machine, from, to] : {std::tuple{"first", 2, 4}, {"second", 4, 7}}) {
    copySave("image", machine);
    EXPECT_THAT(train(machine, "--after " + std::to_string(to)),
                HasSubstr("Resuming at update " + std::to_string(from)));
  }
  EXPECT_EQ(task.state("second"), task.state("whole"));
  EXPECT_TRUE(slurp(task.model("second").string() + ".old") == slurp(task.model("image")));
}

TEST_F(MirroredTrainer, ADiskThatComesBackCatchesUpAndSetsNothingAside) {
  trainAlone("whole", validated + "--after 10u");
  train("first", validated + "--after 2u");
  train("second", validated + "--after 6u");
  EXPECT_THAT(train("first", validated + "--after 10u"),
              AllOf(HasSubstr("Resuming at update 6"), Not(HasSubstr(".old"))));
  EXPECT_EQ(task.state("first"), task.state("whole"));
}

TEST_F(MirroredTrainer, AMachineThatALaterStartHasOvertakenKeepsItsModelAndIsWarned) {
  train("first", "--after 2u");
  trainAlone("first", "--after 9u --save-freq 1");
  const std::string finished = slurp(task.model("first"));
  train("second", "--after 3u");
  EXPECT_THAT(train("first", "--after 4u"),
              AllOf(HasSubstr("on this disk may be further"), HasSubstr("Resuming at update 3")));
  EXPECT_TRUE(slurp(task.model("first").string() + ".old") == finished);
}

TEST_F(MirroredTrainer, ABackupThatTheUserRestoresStaysRestoredOnTheNextMachine) {
  train("first", "--after 2u");
  copySave("first", "backup");
  train("first", "--after 9u --save-freq 1");
  copySave("backup", "first");
  EXPECT_THAT(train("first", "--after 3u"), HasSubstr("Resuming at update 2"));
  EXPECT_THAT(train("second", "--after 4u"), HasSubstr("Resuming at update 3"));
}

TEST_F(MirroredTrainer, ARollbackFromAnEmptyDiskHoldsOnEveryMachineAndKeepsTheLaterBestModel) {
  const std::string options =
      validated + "--valid-metrics ce-mean-words --save-freq 2 --keep-every 2 ";
  train("first", options + "--after 8u");
  const std::string best = "/model.npz.best-ce-mean-words.npz";
  const std::string laterBest = slurp(task.scratch / "first" + best);
  fs::create_directory(task.scratch / "desk");
  Process({"rollback", task.model("desk"), "--to", "1", "--mirror", mirror}).outputAtExit(0);

  trainAlone("whole", options + "--after 4u");
  EXPECT_THAT(train("first", options + "--after 2u"), HasSubstr("Resuming at update 2"));
  EXPECT_THAT(train("second", options + "--after 4u"), HasSubstr("Resuming at update 2"));
  EXPECT_EQ(task.state("second"), task.state("whole"));
  EXPECT_TRUE(slurp(task.scratch / "second" + best + ".old") == laterBest);
}

TEST_F(MirroredTrainer, AStopThatIsNotMirroredExitsWith75AndTheNextStartUploadsIt) {
  Process stopped(mirrored("first", "--mirror-timeout 0 --stop-exit-code 0"));
  ASSERT_TRUE(stopped.await("Up. 3 "));
  breakMirror();
  stopped.signal(SIGTERM);
  EXPECT_THAT(stopped.outputAtExit(75), HasSubstr("is saved on this machine, but has not reached"));
  train("first", "--after 1u --mirror-timeout 0", 1);
  mendMirror();
  EXPECT_THAT(train("first", "--after 1u"), HasSubstr("Mirrored checkpoint"));
  EXPECT_THAT(train("second", "--after 1u"), HasSubstr("Fetching checkpoint"));
}

TEST_F(MirroredTrainer, TheEndOfAStreamIsMirroredBeforeTheExit) {
  const std::string fifo = task.scratch / "fifo";
  ASSERT_EQ(::mkfifo(fifo.c_str(), 0600), 0);
  const auto stream = [&](const char* machine, const std::function<void()>& meanwhile) {
    Process process(mirrored(machine, "--mirror-timeout 0 --tsv -t " + fifo));
    EXPECT_TRUE(process.await("Training started"));
    meanwhile();
    overwrite(fifo, task.columns("src.txt trg.txt"));
    return std::pair{process.finish(), process.output()};
  };
  EXPECT_EQ(stream("first", [] {}).first, 0);
  EXPECT_THAT(stream("second", [&] { breakMirror(); }),
              testing::Pair(75, HasSubstr("Resuming at update")));
}

TEST_F(MirroredTrainer, WhatWouldLoseARunIsRefusedAndLeavesNothing) {
  train("first", "--after 2u");
  trainAlone("other", "--after 1u");
  const auto before = snapshot(mirror);
  EXPECT_THAT(train("other", "--after 2u", 2), HasSubstr("belongs to another run"));
  EXPECT_THAT(train("second", "--no-reload", 2), HasSubstr("can't go with --mirror"));
  EXPECT_EQ(snapshot(mirror), before);
  EXPECT_THAT(train("second", "-m " + (task.scratch / "second/other.npz"), 2),
              HasSubstr("another run, whose model is 'model.npz'"));
  for (const std::string& bad :
       {std::string(), std::string("remote:path"), task.scratch / "no/such",
        task.model("second").string() + ".corpus"}) {
    EXPECT_THAT(Process(task.arguments("second") + Arguments{"--mirror", bad}).outputAtExit(2),
                HasSubstr("mirror"));
  }
  EXPECT_THAT(namesIn(task.scratch / "second"), testing::IsEmpty());
}

TEST_F(MirroredTrainer, TheMirrorIsNoSavedOptionButAStartWithoutItWarns) {
  train("first", "--after 1u");
  const auto before = snapshot(mirror);
  EXPECT_THAT(Process({"-m", task.model("first"), "--after", "2u"}).outputAtExit(0),
              HasSubstr("without --mirror nothing is copied there"));
  EXPECT_EQ(snapshot(mirror), before);
  train("first", "--after 2u");
  EXPECT_THAT(train("second", "--after 3u"), HasSubstr("Resuming at update 2"));
}

TEST_F(MirroredTrainer, RelativePathsOfAConfigApplyToAFolderAndNotToAUrl) {
  const auto dumped = [&](const std::string& destination) {
    const std::string config =
        task.scratch.write("my.yml", "relative-paths: true\nmirror: " + destination + "\n");
    return Process({"-c", config, "--dump-config"}).outputAtExit(0);
  };
  EXPECT_THAT(dumped("copy"), HasSubstr("mirror: \"" + (task.scratch / "copy")));
  EXPECT_THAT(dumped("s3://bucket/run"), HasSubstr("mirror: \"s3://bucket/run"));
}

}  // namespace
}  // namespace fermata::test
