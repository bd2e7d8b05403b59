// These tests run the whole trainer's save, publish and recovery on a file system that fails.
#include <gmock/gmock.h>

#include "support/in_process.hpp"
#include "support/memory_file_system.hpp"

namespace fermata::trainer {
namespace {

using test::MemoryFileSystem;
using Loss = MemoryFileSystem::Loss;

struct DiskFault {
  const char* name;
  bool links;
  bool forGood;
  Loss loss;
};

std::ostream& operator<<(std::ostream& out, const DiskFault& fault) { return out << fault.name; }

/// A disk with a run on it, which saves and validates at every update.
class FaultyDisk {
 public:
  FaultyDisk(const test::ToyTask& task, bool links) : task_(task) {
    files.supportsLinks = files.supportsLanes = links;
    files.makeDirectories(folder_);
  }

  Outcome run(int end, decltype(test::InProcess::onLaunch) hook = {}) {
    test::InProcess process{std::move(hook), &files};
    const Outcome outcome = process.run(task_.arguments(
        ".", task_.validation() +
                 "--valid-metrics perplexity --valid-freq 1 --save-freq 1 --overwrite false "
                 "--dim-emb 4 --transformer-dim-ffn 4 --transformer-preprocess d "
                 "--transformer-postprocess a --after " +
                 std::to_string(end) + more));
    log = process.log;
    return outcome;
  }

  /// Fails `call`, and reboots. Returns the update that the run has said is saved.
  std::uint64_t runInto(int call, const DiskFault& fault, int end) {
    files.failCall(call, fault.forGood);
    std::uint64_t promised = 0;
    // Not every failure ends the run.
    test::messageOf<std::runtime_error>([&] { promised = run(end).progress.updates; });
    reached = files.hasFailed();
    files.reboot(fault.loss);
    return promised;
  }

  std::uint64_t savedUpdate() {
    std::string warnings;
    CheckpointStore store(folder_ / "model.npz.checkpoints", {}, {&files, test::logInto(warnings)});
    const Generation latest = store.latest().value();
    EXPECT_EQ(warnings, "");
    return savedProgress(latest)->updates;
  }

  std::string read(const char* name) { return readFile(files, folder_ / name); }

  /// Returns every file that the user sees, including any leftovers.
  std::map<std::string, std::string> published() {
    std::map<std::string, std::string> found;
    for (const std::string& name : files.list(folder_)) found[name] = read(name.c_str());
    EXPECT_LE(files.list(folder_ / "model.npz.checkpoints").size(), 7U);
    return found;
  }

  MemoryFileSystem files;
  std::string more;  ///< These options are added to each run.
  std::string log;
  bool reached = true;

 private:
  const test::ToyTask& task_;
  Path folder_ = task_.scratch.path();
};

class TrainerFaults : public testing::TestWithParam<DiskFault> {
 protected:
  void SetUp() override {
    FaultyDisk disk(task, GetParam().links);
    disk.run(1);
    oldModel = disk.read("model.npz");
    disk.run(2);
    expected = disk.published();
  }

  /// Continues from the state that `prepare` leaves to update 2, and fails each call of that run in
  /// turn.
  void failEachCall(const std::function<void(FaultyDisk&)>& prepare, std::uint64_t oldUpdate) {
    for (int call = 0;; ++call) {
      FaultyDisk disk(task, GetParam().links);
      prepare(disk);
      const std::uint64_t promised = disk.runInto(call, GetParam(), 2);
      if (!disk.reached) return void(calls = call);

      ASSERT_THAT(disk.savedUpdate(), testing::AnyOf(std::max(oldUpdate, promised), 2U)) << call;
      const std::string model = disk.read("model.npz");
      ASSERT_TRUE(model == oldModel || model == expected["model.npz"]) << call;
      disk.run(2);
      ASSERT_THAT(disk.log, testing::Not(testing::HasSubstr("damaged"))) << call;
      ASSERT_TRUE(disk.published() == expected) << call;
    }
  }

  test::ToyTask task{36};
  std::string oldModel;
  std::map<std::string, std::string> expected;
  int calls = 0;
};

INSTANTIATE_TEST_SUITE_P(, TrainerFaults,
                         testing::Values(DiskFault{"OneError", true, false, Loss::Nothing},
                                         DiskFault{"PowerCut", true, true, Loss::DataAndNames},
                                         DiskFault{"LostDataWithoutLinks", false, true,
                                                   Loss::Data}),
                         [](const auto& fault) { return fault.param.name; });

TEST_P(TrainerFaults, AtAnyCallOfASaveAndItsPublishLeaveTheOldStateOrTheNew) {
  failEachCall([](FaultyDisk& disk) { disk.run(1); }, 1);
  EXPECT_GT(calls, 100);
}

TEST_P(TrainerFaults, AtAnyCallOfARecoveryAndOfASaveThatReusesTensorsDoTheSame) {
  // The stop comes in the second validation, and the disk fails between commit and publish.
  const auto prepare = [](FaultyDisk& disk) {
    disk.run(1);
    disk.files.failRenameTo("model.npz.optimizer.npz");
    EXPECT_THROW(disk.run(2, test::stopBefore<kernels::Adam>(0)), SaveError);
    disk.files.reboot(Loss::Nothing);
  };
  failEachCall(prepare, 2);
  EXPECT_GT(calls, 100);
}

TEST_P(TrainerFaults, AtAnyCallThePublishedFilesAreEnoughOnceTheCheckpointFolderIsLost) {
  if (!GetParam().forGood) GTEST_SKIP() << "the folder is lost only with its machine";
  // The prepared corpus is on the real disk.
  for (const char* name : {"first", "second"})
    std::filesystem::create_directory(task.scratch / name);
  for (int call = 0;; ++call) {
    FaultyDisk disk(task, GetParam().links);
    disk.more = " --valid-freq 9 --checkpoint-dir " + (task.scratch / "first");
    disk.run(1);
    disk.runInto(call, GetParam(), 2);
    if (!disk.reached) break;
    disk.more = " --valid-freq 9 --checkpoint-dir " + (task.scratch / "second");
    disk.run(2);
    ASSERT_THAT(disk.log, testing::ContainsRegex("Resuming at update|ended at update 2")) << call;
    ASSERT_TRUE(disk.read("model.npz.optimizer.npz") == expected["model.npz.optimizer.npz"])
        << call;
    calls = call;
  }
  EXPECT_GT(calls, 50);
}

// The faulty run fetches update 1, publishes it, trains, saves and uploads. Each checkpoint folder
// stands for a new machine, but the model's own folder lasts.
TEST_P(TrainerFaults, AtAnyCallOfAFetchOrAnUploadTheMirrorHasTheOldStateOrTheNew) {
  for (const char* name : {"first", "second", "third"})
    std::filesystem::create_directory(task.scratch / name);
  for (int call = 0;; ++call) {
    FaultyDisk disk(task, GetParam().links);
    const auto moveTo = [&](const char* machine) {
      disk.more = " --mirror-timeout 0 --mirror " + (task.scratch / "mirror") +
                  " --checkpoint-dir " + (task.scratch / machine);
    };
    moveTo("first");
    disk.run(1);
    moveTo("second");
    const std::uint64_t promised = disk.runInto(call, GetParam(), 2);
    if (!disk.reached) break;
    moveTo("third");
    disk.run(2);
    ASSERT_THAT(disk.log, testing::HasSubstr("Fetching checkpoint")) << call;
    ASSERT_THAT(disk.log, testing::ContainsRegex(
                              promised == 2 ? "ended at update 2"
                                            : "Resuming at update [12] |ended at update 2"))
        << call;
    ASSERT_THAT(disk.log, testing::Not(testing::HasSubstr("damaged"))) << call;
    for (const char* file :
         {"model.npz", "model.npz.optimizer.npz", "model.npz.best-perplexity.npz"})
      ASSERT_TRUE(disk.read(file) == expected.at(file)) << file << call;
    calls = call;
  }
  EXPECT_GT(calls, 200);
}

}  // namespace
}  // namespace fermata::trainer
