// These tests check which files the store removes, and which it keeps to fall back on.
#include <gmock/gmock.h>

#include <random>

#include "fermata/checkpoint.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Ownership : public testing::Test {
 protected:
  CheckpointStore open() { return {home, {}, {.log = test::logInto(log)}}; }

  /// Resumes, and saves each of `states`.
  void run(const std::vector<std::string>& states) {
    CheckpointStore store = open();
    store.latest();
    for (const std::string& state : states)
      store.save([&](Draft& draft) { draft.write("state", state); });
  }

  test::Scratch scratch;
  Path home = scratch / "store";
  std::string log;
};

TEST_F(Ownership, WhatTheUserNamedLikeAGenerationStaysAndIsNoCheckpoint) {
  for (const char* folder : {"20240101", "20240102.draft", "20240103"})
    fs::create_directories(home / folder);
  for (const char* file : {"20240101/results.csv", "20240101/manifest.yml",
                           "20240102.draft/paper.tex", "20231231", "lock"})
    test::overwrite(home / file, "mine");
  const auto before = test::snapshot(home);
  EXPECT_FALSE(open().latest());
  run({"one", "two", "three", "four"});
  EXPECT_THAT(test::snapshot(home), testing::IsSupersetOf(before));
  EXPECT_EQ(open().latest().value().id, 4U);
  EXPECT_EQ(log, "");
}

TEST_F(Ownership, ACopyOfAGenerationUnderADateIsNoCheckpointEither) {
  run({"one"});
  fs::copy(home / "00000001", home / "20240101");
  run({"two", "three", "four"});
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000003", "00000004", "20240101", "lock"));
  EXPECT_EQ(log, "");
}

TEST_F(Ownership, AFileThatTheUserPutIntoAGenerationOutlastsIt) {
  run({"one"});
  test::overwrite(home / "00000001/notes.txt", "mine");
  run({"two", "three", "four"});
  EXPECT_THAT(test::namesIn(home / "00000001"), ElementsAre("notes.txt"));
  EXPECT_THAT(inspectStore(FileSystem::posix(), home, {}).generations, testing::SizeIs(2));
}

TEST_F(Ownership, AGenerationThatWasMovedAwayAndLinkedStaysWhole) {
  run({"one"});
  fs::rename(home / "00000001", scratch / "archive");
  fs::create_directory_symlink(scratch / "archive", home / "00000001");
  run({"two", "three", "four"});
  EXPECT_EQ(test::slurp(home / "00000001/state"), "one");
}

TEST_F(Ownership, ABackupThatIsCopiedBackIsKeptAndNamedAndCanBeGoneBackTo) {
  run({"one"});
  fs::copy(home, scratch / "backup", fs::copy_options::recursive);
  run({"two", "three", "four"});
  fs::copy(scratch / "backup/00000001", home / "00000001");
  run({"five", "six"});
  EXPECT_THAT(log, HasSubstr("00000001' was copied here"));

  CheckpointStore store = open();
  EXPECT_FALSE(store.goBackTo(2));
  EXPECT_EQ(store.goBackTo(1).value().read("state"), "one");
  store.save([](Draft& draft) { draft.write("state", "two again"); });
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000001", "00000007", "lock"));
}

TEST_F(Ownership, TheGenerationsJustBeforeTheLastTwoAreNotDroppedAgainInSilence) {
  run({"one", "two"});
  fs::copy(home, scratch / "backup", fs::copy_options::recursive);
  run({"three", "four"});
  fs::copy(scratch / "backup", home, fs::copy_options::recursive | fs::copy_options::skip_existing);
  open().latest();
  EXPECT_THAT(log, HasSubstr("00000002' are due to be dropped"));
}

TEST_F(Ownership, AFileNamedLikeATemporaryIsNotTakenForOne) {
  const Path mine = scratch.write("out.tmp", "mine");
  writeIntoPlace(FileSystem::posix(), "new", scratch / "out");
  EXPECT_THROW(copyIntoPlace(FileSystem::posix(), scratch / "absent", scratch / "out"),
               std::system_error);
  EXPECT_THAT(test::namesIn(scratch.path()), ElementsAre("out", "out.tmp"));
  EXPECT_EQ(test::slurp(mine), "mine");
}

TEST_F(Ownership, HoweverFilesAreReusedTheLastTwoSavesAreKeptAndShareNone) {
  std::mt19937 random(1);
  std::unique_ptr<CheckpointStore> store;
  std::string frozen = "0";
  for (int update = 1; update <= 40; ++update) {
    if (!store || random() % 8 == 0) {
      store.reset();
      store = std::make_unique<CheckpointStore>(home, StopToken());
      store->latest();
    }
    const bool thaws = random() % 6 == 0;
    if (thaws) frozen = std::to_string(update);
    store->save([&](Draft& draft) {
      if (thaws || !draft.reuse("frozen")) draft.write("frozen", frozen);
      draft.write("weights", std::to_string(update));
    });
    const std::vector<Generation> kept = store->generations();
    ASSERT_EQ(kept.size(), std::min(update, 2));
    ASSERT_EQ(kept.front().read("frozen"), frozen);
    ASSERT_EQ(kept.back().read("weights"), std::to_string(std::max(update - 1, 1)));
    ASSERT_EQ(fs::hard_link_count(kept.front().path("frozen")), 1U);
  }
}

TEST_F(Ownership, AFileThatNeverChangesIsCopiedOnceAndThenOnlyLinked) {
  std::optional<CheckpointStore> store;
  for (int update = 1; update <= 5; ++update) {
    if (update == 1 || update == 5) store.emplace(home, StopToken()).latest();
    const Generation saved = store.value().save([&](Draft& draft) {
      if (!draft.reuse("frozen")) draft.write("frozen", "embeddings");
      draft.write("weights", std::to_string(update));
    });
    if (update == 1) fs::create_hard_link(saved.path("frozen"), scratch / "first");
  }
  EXPECT_TRUE(fs::equivalent(home / "00000005/frozen", scratch / "first"));
}

TEST_F(Ownership, DamageToADerivedFileIsToldAndRulesOutNothing) {
  run({"one", "two"});
  test::flipBit(home / "00000002/state", 0);
  CheckpointStore store(home, {}, {.derivedFiles = {"state"}});
  EXPECT_THAT(store.latest().value().lost, ElementsAre("state"));
  EXPECT_FALSE(store.begin().reuse("state"));
}

TEST_F(Ownership, AReadOnlyStoreWaitsForNobodyAndChangesNothing) {
  EXPECT_FALSE(CheckpointStore(home, {}, {.readOnly = true}).latest());
  EXPECT_FALSE(fs::exists(home));
  run({"one"});
  fs::create_directory(home / "00000002.draft");
  const CheckpointStore writer = open();
  CheckpointStore reader(home, {}, {.readOnly = true});
  EXPECT_EQ(reader.latest().value().read("state"), "one");
  reader.prune({});
  EXPECT_THROW(reader.begin(), SaveError);
  EXPECT_TRUE(fs::exists(home / "00000002.draft"));
}

}  // namespace
}  // namespace fermata
