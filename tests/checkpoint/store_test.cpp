#include <gmock/gmock.h>

#include <future>
#include <latch>
#include <random>

#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Store : public testing::Test {
 protected:
  CheckpointStore open() { return {home, {}, {.log = test::logInto(log)}}; }

  static Generation commit(CheckpointStore& store, const std::string& content) {
    Draft draft = store.begin();
    draft.write("state", content);
    return draft.commit();
  }

  void commitAll(const std::vector<std::string>& contents) {
    CheckpointStore store = open();
    for (const std::string& content : contents) commit(store, content);
  }

  std::string latestContent() {
    const std::optional<Generation> latest = open().latest();
    return latest ? test::slurp(latest->directory / "state") : "(none)";
  }

  test::Scratch scratch;
  Path home = scratch / "store";
  std::string log;
};

TEST(Checksum, IsXxh3HoweverTheBytesAreCut) {
  EXPECT_EQ(Checksum().hex(), "2d06800538d394c2");
  const std::string text(5000, 'x');
  Checksum whole;
  Checksum pieces;
  whole.append(bytesOf(text));
  pieces.append(bytesOf(text).first(7));
  pieces.append(bytesOf(text).subspan(7));
  EXPECT_EQ(whole.hex(), pieces.hex());
  EXPECT_NE(whole.hex(), Checksum().hex());
}

TEST_F(Store, OnlyACommitMakesACheckpoint) {
  EXPECT_EQ(latestContent(), "(none)");
  commitAll({"one"});
  {
    CheckpointStore store = open();
    store.begin().write("state", "never committed");
  }
  EXPECT_EQ(latestContent(), "one");
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000001", "lock"));
}

TEST_F(Store, FileNamesStayText) {
  const std::vector<std::string> names{"null", "a: b", "#x", "\"q\"\n", "größe", "~", "1e3"};
  CheckpointStore store = open();
  Draft draft = store.begin();
  for (const std::string& name : names) draft.write(name, name);
  for (const char* bad : {"", "..", "a/b", "manifest.yml", "null"}) {
    EXPECT_THROW(draft.write(bad, "x"), std::invalid_argument) << bad;
  }
  draft.commit();
  const Generation latest = store.latest().value();
  for (const std::string& name : names) EXPECT_EQ(latest.files.at(name).size, name.size());
}

TEST_F(Store, SavingKeepsTwoOrAfterAStopThree) {
  StopSource stop;
  CheckpointStore store(home, stop.token());
  const auto produce = [](Draft& draft) { draft.write("state", "any"); };
  for (int times = 0; times < 4; ++times) store.save(produce);
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000003", "00000004", "lock"));
  EXPECT_THROW(store.save([](Draft&) { throw std::domain_error(""); }), std::domain_error);
  stop.requestStop();
  for (int times = 0; times < 2; ++times) store.save(produce);
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000004", "00000005", "00000006", "lock"));
}

TEST_F(Store, ReadingNamesAFileThatIsMissingOrOfAnotherSize) {
  commitAll({"four"});
  const Generation latest = open().latest().value();
  std::string text(4, ' ');
  latest.readInto("state", std::as_writable_bytes(std::span(text)));
  EXPECT_EQ(text, "four");
  for (std::vector<std::byte> buffer : {std::vector<std::byte>(3), std::vector<std::byte>(5)}) {
    EXPECT_THAT(test::messageOf<InputError>([&] { latest.readInto("state", buffer); }),
                HasSubstr("00000001/state' has 4 bytes"));
  }
  EXPECT_THAT(test::messageOf<InputError>([&] { latest.read("other"); }),
              HasSubstr("00000001' has no file 'other'"));
}

TEST_F(Store, AStreamGivesTheSameFileHoweverItIsFed) {
  std::mt19937 random(1);
  std::string expected;
  const auto feed = [&](std::ostream& out) {
    for (int piece = 0; piece < 200; ++piece) {
      const std::string text(random() % (1U << (random() % 19)), static_cast<char>(random()));
      out << text;
      out.put('\xff');
      expected += text + '\xff';
      ASSERT_EQ(out.tellp(), std::ssize(expected));
    }
  };
  open().save([&](Draft& draft) { draft.writeStream("state", feed); });
  EXPECT_TRUE(latestContent() == expected);
}

TEST_F(Store, AFileWrittenByPathIsCheckedLikeAnyOther) {
  commitAll({"old"});
  open().save([](Draft& draft) {
    draft.writeFile("state", [](const Path& file) { test::overwrite(file, "new"); });
  });
  EXPECT_EQ(latestContent(), "new");
  test::flipBit(home / "00000002/state", 0);
  EXPECT_EQ(latestContent(), "old");
}

TEST_F(Store, AnythingButOneFileAtThePathFailsTheSaveAndLeavesNothing) {
  CheckpointStore store = open();
  EXPECT_THROW(store.begin().writeFile("state", [](const Path&) {}), SaveError);
  const auto folders = [](const Path& file) { std::filesystem::create_directories(file / "a/b"); };
  EXPECT_THROW(store.begin().writeFile("state", folders), SaveError);
  const auto two = [](const Path& file) {
    for (const char* ending : {"", ".data"}) test::overwrite(file.string() + ending, "x");
  };
  EXPECT_THAT(test::messageOf<SaveError>([&] { store.begin().writeFile("state", two); }),
              HasSubstr("'state.data'"));
  EXPECT_THAT(test::namesIn(home), ElementsAre("lock"));
}

TEST_F(Store, ADraftMayBeMovedAndIsTheOnlyOne) {
  CheckpointStore store = open();
  auto handle = std::make_unique<Draft>(store.begin());
  handle->write("state", "one");
  EXPECT_THROW(store.begin(), std::logic_error);
  EXPECT_THROW(store.save([](Draft&) {}), std::logic_error);
  Draft moved(std::move(*handle));
  handle.reset();
  EXPECT_THROW(store.prune({}), std::logic_error);
  EXPECT_EQ(moved.commit().read("state"), "one");
  EXPECT_EQ(commit(store, "two").id, 2U);
}

TEST_F(Store, PruningFollowsNoLinkAndEntersNoFolderOfAGeneration) {
  const Path base = CheckpointStore(scratch / "base", {})
                        .save([](Draft& draft) { draft.write("state", "base"); })
                        .directory;
  std::filesystem::create_directories(home / "00000001/plots");
  test::overwrite(home / "00000001/plots/loss.csv", "mine");
  std::filesystem::create_directory_symlink(base, home / "00000002");
  commitAll({"three", "four"});
  open().prune({});
  EXPECT_TRUE(std::filesystem::is_symlink(home / "00000002"));
  EXPECT_EQ(test::slurp(base / "state"), "base");
  EXPECT_EQ(test::slurp(home / "00000001/plots/loss.csv"), "mine");
}

TEST_F(Store, PruningKeepsTheLastTwoAndWhatIsNotOurs) {
  commitAll({"one", "two", "three", "four"});
  std::filesystem::create_directory(home / "00000005.draft");
  test::overwrite(home / "notes.txt", "mine");
  CheckpointStore store = open();
  store.latest();

  StopSource stopped;
  stopped.requestStop();
  store.prune(stopped.token());
  EXPECT_EQ(test::namesIn(home).size(), 7U) << "a stop leaves them to the next start";
  store.prune({});
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000003", "00000004", "lock", "notes.txt"));
}

TEST_F(Store, AFlippedBitAnywhereFallsBackToTheGenerationBefore) {
  commitAll({"old", "new"});
  for (const char* name : {"state", "manifest.yml"}) {
    const Path file = home / "00000002" / name;
    for (std::size_t byte = 0; byte < std::filesystem::file_size(file); ++byte) {
      test::flipBit(file, byte);
      log.clear();
      ASSERT_EQ(latestContent(), "old") << name << " at " << byte;
      ASSERT_THAT(log, HasSubstr("00000002' is damaged: " + std::string(name)));
      test::flipBit(file, byte);
    }
  }
  EXPECT_EQ(latestContent(), "new");
}

TEST_F(Store, ADamagedGenerationIsNotOneOfTheTwoThatAreKept) {
  commitAll({"old", "new"});
  std::filesystem::remove(home / "00000002/state");
  CheckpointStore store = open();
  store.latest();
  commit(store, "newer");
  store.prune({});
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000001", "00000003", "lock"));
}

TEST_F(Store, AGenerationThatReusesFilesTakesThePlaceOfTheirs) {
  commitAll({"one", "two"});
  {
    CheckpointStore store = open();
    store.latest();
    for (int times = 0; times < 2; ++times) {
      Draft draft = store.begin();
      EXPECT_FALSE(draft.reuse("other"));
      EXPECT_EQ(draft.reuse("state").value_or(FileRecord{}).size, 3U);
      draft.commit();
    }
    store.prune({});
  }
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000001", "00000004", "lock"));
  EXPECT_EQ(latestContent(), "two");
  test::flipBit(home / "00000004/state", 0);
  EXPECT_EQ(latestContent(), "one");
}

TEST_F(Store, AFileThatWasWrittenToIsNotReused) {
  CheckpointStore store = open();
  test::overwrite(commit(store, "one").directory / "state", "another");
  EXPECT_FALSE(store.begin().reuse("state"));
}

TEST_F(Store, AHostThatNeverResumesStillKeepsOnlyTwo) {
  commitAll({"one", "two", "three"});
  open().prune({});
  EXPECT_THAT(test::namesIn(home), ElementsAre("00000002", "00000003", "lock"));
}

TEST_F(Store, ItRefusesToStartAgainWhenAllAreDamaged) {
  commitAll({"only"});
  test::overwrite(home / "00000001/manifest.yml", "");
  EXPECT_THAT(test::messageOf<InputError>([&] { latestContent(); }), HasSubstr("every checkpoint"));
}

TEST_F(Store, ALaterFormatIsRefusedRatherThanSkipped) {
  commitAll({"old", "new"});
  const std::string body = "version: 3\n";
  Checksum seal;
  seal.append(bytesOf(body));
  test::overwrite(home / "00000002/manifest.yml", body + "manifest-xxh3: \"" + seal.hex() + "\"\n");
  EXPECT_THAT(test::messageOf<InputError>([&] { latestContent(); }), HasSubstr("version 3"));
}

TEST_F(Store, VerifyingChecksTheStopFlag) {
  commitAll({"one"});
  StopSource stop;
  stop.requestStop();
  EXPECT_THROW(CheckpointStore(home, stop.token()).latest(), Stopped);
}

TEST_F(Store, ASecondWriterWaitsAndThenSeesWhatTheFirstSaved) {
  std::future<std::uint64_t> second;
  std::latch waiting(1);
  {
    CheckpointStore first = open();
    second = std::async(std::launch::async, [&] {
      CheckpointStore store(home, {}, {.log = [&](auto, auto) { waiting.count_down(); }});
      return store.latest().value().id;
    });
    waiting.wait();
    commit(first, "saved late");
  }
  EXPECT_EQ(second.get(), 1U);
}

TEST_F(Store, TheWaitForTheLockIsBoundedAndEndsOnAStop) {
  const CheckpointStore first = open();
  EXPECT_THAT(test::messageOf<std::runtime_error>(
                  [&] { return CheckpointStore(home, {}, {.lockWait = {}}); }),
              HasSubstr("another process"));
  StopSource stop;
  EXPECT_THROW(
      CheckpointStore(home, stop.token(), {.log = [&](auto, auto) { stop.requestStop(); }}),
      Stopped);
}

TEST_F(Store, ARunWhoseStoreWasRemovedDoesNotWriteIntoItsSuccessors) {
  CheckpointStore orphan = open();
  std::filesystem::remove_all(home);
  commitAll({"the new run's"});
  EXPECT_THROW(commit(orphan, "the old run's"), SaveError);
  EXPECT_EQ(latestContent(), "the new run's");
}

TEST_F(Store, AFileSystemWithoutLocksGetsAWarning) {
  test::MemoryFileSystem files;
  files.supportsLocks = false;
  CheckpointStore store("store", {}, {&files, test::logInto(log)});
  EXPECT_EQ(commit(store, "one").id, 1U);
  EXPECT_THAT(log, HasSubstr("has no locks"));
}

}  // namespace
}  // namespace fermata
