// These tests run the store on file systems that behave like those of clusters.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <unistd.h>

#include "fermata/checkpoint.hpp"
#include "support/forwarding_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using testing::HasSubstr;

class ClusterStore : public testing::Test {
 protected:
  static Generation saveIn(CheckpointStore& store) {
    return store.save([](Draft& draft) { draft.write("state", "any"); });
  }

  test::Scratch scratch;
  Path home = scratch / "store";
};

TEST_F(ClusterStore, TheLockIsOneThatFcntlSees) {
  const CheckpointStore store(home, {});
  const int file = ::open((home / "lock").c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) FAIL() << "there is no lock file";
  EXPECT_NE(::lockf(file, F_TLOCK, 0), 0);
  ::close(file);
  EXPECT_TRUE(inspectStore(FileSystem::posix(), home, {}).inUse) << "closing another copy keeps it";
}

TEST_F(ClusterStore, AProcessOfRelease010IsWaitedFor) {
  std::filesystem::create_directory(home);
  const int file = ::open((home / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || ::flock(file, LOCK_EX) != 0) FAIL() << "there is no lock";
  EXPECT_TRUE(inspectStore(FileSystem::posix(), home, {}).inUse);
  EXPECT_THROW(CheckpointStore(home, {}, {.lockWait = {}}), std::runtime_error);
  ::close(file);
  EXPECT_NO_THROW(CheckpointStore(home, {}, {.lockWait = {}}));
}

TEST_F(ClusterStore, TheHolderIsNamedAndRemovingItsLockLetsAnotherGoOnAlone) {
  CheckpointStore vanished(home, {});
  const std::string holder = "process " + std::to_string(::getpid()) + " on ";
  EXPECT_THAT(inspectStore(FileSystem::posix(), home, {}).holder, testing::StartsWith(holder));
  EXPECT_THAT(test::messageOf<std::runtime_error>(
                  [&] { return CheckpointStore(home, {}, {.lockWait = {}}); }),
              testing::AllOf(HasSubstr(holder), HasSubstr("remove '" + home.string() + "/lock'")));
  std::filesystem::remove(home / "lock");
  CheckpointStore successor(home, {});
  EXPECT_THROW(saveIn(vanished), SaveError);
  EXPECT_EQ(saveIn(successor).id, 1U);
}

TEST_F(ClusterStore, WhereLocksDoNotExcludeOnlyTheLastToStartMaySave) {
  struct WithoutLocks : test::ForwardingFileSystem {
    std::unique_ptr<FileLock> tryLock(const Path& /*file*/) override {
      throw std::system_error(std::make_error_code(std::errc::no_lock_available));
    }
    std::unique_ptr<FileLock> claim(const Path& file) override { return posix().claim(file); }
  } files;
  CheckpointStore first(home, {}, {&files});
  saveIn(first);
  Draft late = first.begin();
  {
    CheckpointStore second(home, {}, {&files});
    EXPECT_FALSE(inspectStore(files, home, {}).lockIsKnown);
    EXPECT_THROW(late.commit(), SaveError);
    EXPECT_EQ(saveIn(second).id, 2U);
  }
  EXPECT_THROW(Draft(std::move(late)).commit(), SaveError);
  EXPECT_THROW(saveIn(first), SaveError);
}

TEST_F(ClusterStore, AMountThatCannotRenameAFolderIsRefusedWhenTheStoreIsOpened) {
  struct Bucket : test::ForwardingFileSystem {
    void rename(const Path& from, const Path& to) override {
      if (std::filesystem::is_directory(from) && !std::filesystem::is_empty(from))
        throw std::system_error(std::make_error_code(std::errc::too_many_files_open));
      posix().rename(from, to);
    }
  } files;
  EXPECT_THAT(test::messageOf<SaveError>([&] { return CheckpointStore(home, {}, {&files}); }),
              HasSubstr("can't rename a folder (Too many open files)"));
  EXPECT_THAT(test::namesIn(home), testing::ElementsAre("lock"));
}

TEST_F(ClusterStore, AReadErrorThatPassesIsNoDamageAndOneThatLastsIsNoBadInput) {
  struct Flaky : test::ForwardingFileSystem {
    std::unique_ptr<ReadableFile> open(const Path& file) override {
      if (file.filename() == name && failures-- > 0)
        throw std::system_error(std::make_error_code(std::errc::io_error));
      return posix().open(file);
    }
    std::string name;
    int failures = 0;
  } files;
  std::string log;
  CheckpointStore store(home, {}, {&files, test::logInto(log)});
  saveIn(store);
  saveIn(store);
  for (const char* name : {"manifest.yml", "state"}) {
    files.name = name;
    files.failures = 2;
    EXPECT_EQ(store.latest().value().id, 2U);
  }
  EXPECT_EQ(log, "");
  files.failures = 3;
  EXPECT_EQ(store.latest().value().id, 1U);
  files.failures = 6;
  EXPECT_THROW(store.latest(), std::system_error);
}

}  // namespace
}  // namespace fermata
