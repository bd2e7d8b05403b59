// These tests check what a start takes from a mirror in a second folder, and what it leaves there.
#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "support/hooked_file_system.hpp"
#include "support/mirrored_machine.hpp"

namespace fermata {
namespace {

using test::MirroredMachine;
using testing::HasSubstr;
using testing::Not;

class Mirroring : public testing::Test {
 protected:
  Mirroring() { std::filesystem::create_directory(destination); }

  /// Returns the mirror's files of this name, the earliest first.
  std::vector<Path> objects(const std::string& name) const {
    std::vector<Path> found;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(destination)) {
      if (entry.is_regular_file() && entry.path().filename() == name) found.push_back(entry);
    }
    std::ranges::sort(found);
    return found;
  }

  std::vector<std::string> states() const {
    std::vector<std::string> found;
    for (const Path& manifest : objects("manifest.yml"))
      found.push_back(test::slurp(manifest.parent_path() / "a"));
    return found;
  }

  test::Scratch scratch;
  const Path destination = scratch / "mirror";
  MirroredMachine one{scratch / "one", destination};
  MirroredMachine two{scratch / "two", destination};
};

TEST_F(Mirroring, AnEmptyDiskResumesWithTheAttachmentsAndCountsOn) {
  EXPECT_EQ(one.start(), "nothing");
  EXPECT_THAT(one.log.text(), HasSubstr("There is no checkpoint yet in the mirror"));
  one.write("words", "w");
  one.write("best", "old");
  one.save("first");
  one.write("best", "new");
  one.save("second");
  EXPECT_EQ(one.replace(), "second");
  EXPECT_EQ(one.read("words") + one.read("best"), "wnew");
  EXPECT_EQ(one.commit("third").id, 3U);
  one.end();
  EXPECT_THAT(test::namesIn(one.home / "store"), Not(testing::Contains("mirror.tmp")));
  EXPECT_EQ(two.start(), "third") << "the destructor must wait for the upload";
}

TEST_F(Mirroring, FilesOfAnyNameAndEmptyFoldersComeBack) {
  const std::vector<std::string> names{"-r", "a b\n'\"*", "\xff\xfe", "dot.",
                                       std::string(255, 'x')};
  one.start();
  for (const std::string& name : names) one.write(Path("best") / name.substr(0, 200), name);
  one.store->save([&](Draft& draft) {
    for (const char* name : {"a", "b"}) draft.write(name, "");
    for (const std::string& name : names) draft.write(name, name);
    draft.writeFolder("f", [](const Path& folder) {
      std::filesystem::create_directories(folder / "empty");
      test::overwrite(folder / "manifest.yml", "the host's");
    });
  });
  EXPECT_EQ(one.replace(), "");
  const Generation found = one.store->latest().value();
  for (const std::string& name : names) {
    EXPECT_EQ(found.read(name), name);
    EXPECT_EQ(one.read(Path("best") / name.substr(0, 200)), name);
  }
  EXPECT_EQ(found.read("f/manifest.yml"), "the host's");
  EXPECT_TRUE(std::filesystem::is_directory(found.path("f/empty")));
}

TEST_F(Mirroring, AnAttachmentGoesUpOnceAndACacheOnlyAsAWhole) {
  one.start();
  one.write("words", "w");
  one.write("corpus/piece", "p");
  one.write("corpus/index", "i");
  one.save("without");
  EXPECT_EQ(two.start(), "without");
  EXPECT_EQ(two.read("corpus/piece"), "missing");
  two.end();

  one.start();
  one.mirror->startCaches();
  while (objects("index").empty() || objects("piece").empty()) std::this_thread::yield();
  one.save("with");
  const std::vector<Path> first{objects("words").at(0), objects("piece").at(0)};
  for (int slot = 0; slot < 5; ++slot) {
    one.replace();
    EXPECT_EQ(one.read("corpus/piece") + one.read("corpus/index"), "pi");
    one.mirror->startCaches();
    one.save("more");
  }
  EXPECT_THAT(objects("words"), testing::ElementsAre(first[0]));
  EXPECT_THAT(objects("piece"), testing::ElementsAre(first[1]));
}

TEST_F(Mirroring, OnlyTheSelectedPartOfAFolderGoesUp) {
  one.start();
  one.write("best/kept", "k");
  one.write("best/other", "o");
  one.mirror->select("best", {"kept"});
  EXPECT_THROW(one.mirror->select("best", {"../words"}), std::invalid_argument);
  one.save("first");
  one.replace();
  EXPECT_EQ(one.read("best/kept") + one.read("best/other"), "kmissing");
}

TEST_F(Mirroring, AStaleDiskTakesTheLaterStartAndLosesNoFile) {
  one.start();
  one.write("best", "1");
  one.write("words", "w");
  one.save("shared");
  two.start();
  two.write("best", "2");
  two.save("later start");
  for (const char* state : {"more", "updates", "earlier start"}) one.save(state);
  EXPECT_THAT(one.log.text(), HasSubstr("Another process has started later"));
  one.write("best", "never uploaded");
  one.write("words", "the user's");

  EXPECT_EQ(one.start(), "later start");
  EXPECT_THAT(one.log.text(), HasSubstr("checkpoint 4 on this disk may be further"));
  EXPECT_EQ(one.read("best"), "2");
  EXPECT_EQ(one.read("best.old"), "never uploaded");
  EXPECT_EQ(one.read("words"), "the user's");
}

TEST_F(Mirroring, ADiskThatIsAheadKeepsItsWorkAndUploadsIt) {
  one.start();
  one.save("first");
  const std::string given = std::exchange(one.options.destination, "");
  one.start();
  one.save("kept", /*forGood=*/true);
  one.save("without a mirror");
  one.options.destination = given;
  EXPECT_EQ(one.start(), "without a mirror");
  one.mirror->finish();
  EXPECT_THAT(states(), testing::IsSupersetOf({"kept", "without a mirror"}));
  EXPECT_EQ(two.start(), "without a mirror");
}

TEST_F(Mirroring, ARunThatBeganWithoutOneIsAdopted) {
  const std::string given = std::exchange(one.options.destination, "");
  one.start();
  one.save("before");
  one.options.destination = given;
  EXPECT_EQ(one.start(), "before");
  EXPECT_EQ(one.start(), "before");
  EXPECT_EQ(two.start(), "before");
  for (int start = 0; start < 3; ++start) two.replace(), two.save("after");
  ASSERT_THAT(states(), Not(testing::Contains("before")));
  EXPECT_EQ(one.start(), "after");
}

TEST_F(Mirroring, AnotherRunsMirrorIsRefusedAndLeftAlone) {
  one.start();
  one.save("one's");
  one.end();
  const auto before = test::snapshot(destination);
  for (const std::string& own : {std::string(), scratch / "other mirror"}) {
    MirroredMachine other(scratch / ("other" + std::to_string(own.size())), own);
    other.start();
    other.save("another's");
    other.options.destination = destination;
    EXPECT_THAT(test::messageOf<InputError>([&] { other.start(); }), HasSubstr("another run"));
    EXPECT_EQ(other.store->latest()->read("a"), "another's");
  }
  EXPECT_EQ(test::snapshot(destination), before);
}

TEST_F(Mirroring, OneThatCannotBeReachedIsNeverAFreshStart) {
  std::filesystem::create_directory(scratch / "mount point");
  for (const char* missing : {"mount point/run", "no such folder/run"}) {
    one.options.destination = scratch / missing;
    EXPECT_THAT(test::messageOf<InputError>([&] { one.start(); }), HasSubstr("mounted"));
    EXPECT_FALSE(std::filesystem::exists(scratch / missing));
  }
  test::HookedFileSystem down([](const auto& /*call*/) {
    throw std::system_error(std::make_error_code(std::errc::host_unreachable));
  });
  two.options.fileSystem = &down;
  EXPECT_THAT(test::messageOf<std::runtime_error>([&] { two.start(); }),
              HasSubstr("doesn't start"));
}

TEST_F(Mirroring, ABadDestinationIsRefusedWithoutRepeatingACredential) {
  for (const char* bad :
       {"ftp://host/secret", "s3://key:secret@bucket/run", "az://c/run?sig=secret", "s3://",
        "s3:/secret", "s3://a/../secret", "remote:secret"}) {
    one.options.destination = bad;
    EXPECT_THAT(test::messageOf<InputError>([&] { one.start(); }),
                testing::AllOf(HasSubstr("s3://BUCKET/PATH"), Not(HasSubstr("secret"))));
  }
  one.options.destination = one.home / "store/inside";
  EXPECT_THROW(one.start(), InputError);
}

TEST_F(Mirroring, DamageInOnePlaceIsMadeGoodFromTheOther) {
  one.start();
  one.save("first");
  one.save("second");
  one.end();
  test::flipBit(one.home / "store/00000002/b", 0);
  EXPECT_EQ(one.start(), "second");

  test::flipBit(objects("b").back(), 0);
  EXPECT_EQ(two.start(), "first");
  EXPECT_THAT(two.log.text(), HasSubstr("00000002/b doesn't match its checksum"));
  test::flipBit(objects("manifest.yml").front(), 0);
  EXPECT_THAT(test::messageOf<InputError>([&] { two.replace(); }), HasSubstr("damaged"));
}

TEST_F(Mirroring, ADamagedAttachmentIsReportedAndSentAgain) {
  one.start();
  one.write("best", "b");
  one.save("first");
  test::flipBit(objects("best").back(), 0);
  EXPECT_EQ(one.replace(), "first");
  EXPECT_THAT(one.log.text(), HasSubstr("best' can't be restored"));
  one.write("best", "b");
  one.save("second");
  two.start();
  EXPECT_EQ(two.read("best"), "b");
}

TEST_F(Mirroring, GoingBackStaysGoneBack) {
  two.start();
  for (const char* state : {"first", "second"}) two.save(state);
  one.start();
  one.save("third");
  one.end();
  CheckpointStore(one.home / "store", {}).rollBack(2);
  EXPECT_EQ(one.start(), "second");
  one.end();
  EXPECT_EQ(two.start(), "second");
  EXPECT_EQ(two.replace(), "second");

  two.end();
  test::flipBit(objects("a").back(), 0);
  ASSERT_THAT(states(), testing::Contains("third"));
  EXPECT_THROW(two.replace(), InputError) << "damage must not make it fall forward";
}

TEST_F(Mirroring, AnEmptyDiskGoesBackToACheckpointThatIsKeptForGood) {
  one.start();
  one.write("best", "b");
  one.save("kept", /*forGood=*/true);
  for (const char* state : {"second", "third", "fourth"}) one.save(state);
  one.end();
  CheckpointStore store(scratch / "laptop", {});
  EXPECT_THAT(test::messageOf<InputError>(
                  [&] { Mirror(store, {.destination = destination, .rollbackTo = 2}); }),
              HasSubstr("which has 1 3 4"));
  EXPECT_EQ(objects("started").size(), 1U) << "a mistake must leave no claim";
  Mirror mirror(store, {.destination = destination, .rollbackTo = 1});
  EXPECT_EQ(store.rollBack(1).id, 5U) << "the copy must hide no other checkpoint";
  mirror.finish();
  EXPECT_EQ(one.start(), "kept");
  EXPECT_EQ(two.start(), "kept");
  EXPECT_EQ(two.read("best"), "b");
}

TEST_F(Mirroring, AnOutputFromBeforeARollbackIsSetAsideThoughItWasOnceUploaded) {
  one.start();
  one.save("kept", /*forGood=*/true);
  one.write("best", "the best of all");
  one.save("second");
  one.end();
  two.start();
  two.store->rollBack(2);
  two.write("best", "worse");
  for (const char* state : {"3", "4", "5"}) two.save(state);
  EXPECT_EQ(one.start(), "5");
  EXPECT_EQ(one.read("best") + ", " + one.read("best.old"), "worse, the best of all");
}

TEST_F(Mirroring, AFolderThatHoldsTheStoreAndTheMirrorGoesUpWithoutThem) {
  one.options.attachments = {{"all", {scratch.path()}}};
  scratch.write("notes", "n");
  for (const char* state : {"1", "2", "3"}) one.start(), one.save(state);
  EXPECT_EQ(objects("notes").size(), 1U);
  EXPECT_EQ(objects("a").size(), states().size());
}

TEST_F(Mirroring, AStopDuringTheStartTellsWhetherTheLastCheckpointIsMirrored) {
  const auto startStopped = [&](bool early) {
    StopSource stop{StopToken()};
    CheckpointStore store(one.home / "store", stop.token());
    if (early) stop.requestStop();
    Mirror mirror(store, one.options);
    stop.requestStop();
    mirror.finish();
  };
  one.start();
  one.save("first");
  one.end();
  EXPECT_THROW(startStopped(true), Stopped);

  const std::string given = std::exchange(one.options.destination, "");
  one.start();
  one.save("only here");
  one.end();
  one.options.destination = given;
  EXPECT_THROW(startStopped(true), NotMirrored);
  startStopped(false);
  EXPECT_THROW(startStopped(true), Stopped);
  EXPECT_EQ(two.start(), "only here");
}

TEST_F(Mirroring, UploadsThatFallBehindSkipAllButWhatIsKeptForGood) {
  std::atomic<bool> held = false;
  std::atomic<bool> reached = false;
  test::HookedFileSystem slow([&](const auto& call) {
    if (call.name != "append" || !held) return;
    reached = true;
    reached.notify_all();
    held.wait(true);
  });
  one.options.fileSystem = &slow;
  one.start();
  held = true;
  one.commit("1");
  reached.wait(false);
  for (int state = 2; state < 8; ++state) one.commit(std::to_string(state), state == 3);
  held = false;
  held.notify_all();
  one.mirror->finish();
  one.end();
  EXPECT_THAT(one.log.text(),
              testing::MatchesRegex("There is no checkpoint yet[^\n]*\n"
                                    "Mirrored checkpoint 1 [^\n]*\n(Saved on[^\n]*\n)?"
                                    "Mirrored checkpoint 7 [^\n]*\n(Saved on[^\n]*\n)?"
                                    "Mirrored checkpoint 3 [^\n]*\n(Saved on[^\n]*\n)?"));
}

TEST_F(Mirroring, OneThatFailsIsReportedAndCatchesUpLater) {
  std::atomic<bool> isDown = false;
  test::HookedFileSystem flaky([&](const auto& /*call*/) {
    if (isDown) throw std::system_error(std::make_error_code(std::errc::host_unreachable));
  });
  one.options.fileSystem = &flaky;
  one.start();
  one.save("first");
  isDown = true;
  one.commit("second");
  while (one.log.text().find("has failed") == std::string::npos) std::this_thread::yield();
  EXPECT_THAT(test::messageOf<NotMirrored>([&] { one.mirror->finish(); }),
              HasSubstr("checkpoint 2 is saved on this machine"));
  isDown = false;
  one.save("third");
  EXPECT_EQ(two.start(), "third");
  one.end();
}

TEST_F(Mirroring, AStopWaitsForTheUploadOnlyUntilItsDeadline) {
  std::atomic<bool> isSlow = false;
  test::HookedFileSystem slow([&](const auto& call) {
    if (isSlow && call.name == "append") std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
  one.options.fileSystem = &slow;
  one.start();
  one.save("first");
  isSlow = true;
  one.stop->setDeadline(std::chrono::steady_clock::now() + std::chrono::milliseconds(300));
  one.stop->requestStop();
  one.commit(std::string(20 << 20, 'x'));
  EXPECT_THAT(test::messageOf<NotMirrored>([&] { one.mirror->finish(); }),
              HasSubstr("time has run out"));
  one.end();
  EXPECT_EQ(two.start(), "first");
}

TEST_F(Mirroring, FilesThatAreNotItsOwnStay) {
  std::filesystem::create_directories(destination / "starts/2027-01-01");
  for (const char* name : {"notes", "starts/notes", "starts/2027-01-01/notes"})
    test::overwrite(destination / name, "mine");
  for (const char* state : {"1", "2", "3", "4"}) one.replace(), one.save(state);
  EXPECT_EQ(objects("notes").size(), 3U);
}

/// Three machines start, save and vanish in any order, with their processes still running.
TEST_F(Mirroring, MachinesThatOverlapNeverMixOrLoseTheLatestAndItsSizeIsBounded) {
  MirroredMachine three(scratch / "three", destination);
  const std::array machines{&one, &two, &three};
  std::array<int, 3> starts{};
  std::array<std::string, 3> lastOf;
  std::pair<int, std::string> latest{0, "nothing"};
  std::mt19937 random(7);
  for (int step = 1, started = 0; step <= 150; ++step) {
    const std::size_t which = random() % machines.size();
    MirroredMachine& machine = *machines[which];
    if (!machine.store || random() % 3 == 0) {
      ASSERT_EQ(random() % 2 == 0 ? machine.replace() : machine.start(), latest.second) << step;
      if (latest.first > 0) {
        ASSERT_EQ(machine.read("best"), "best of " + latest.second) << step;
      }
      starts[which] = ++started;
      continue;
    }
    // Two first starts would be two runs.
    if (latest.first == 0) {
      for (MirroredMachine* other : machines) other == &machine ? void() : other->end();
    }
    lastOf[which] = "state " + std::to_string(step);
    machine.write("best", "best of " + lastOf[which]);
    machine.save(lastOf[which]);
    if (starts[which] >= latest.first) latest = {starts[which], lastOf[which]};
    ASSERT_THAT(states(), testing::IsSupersetOf(std::set{lastOf[which], latest.second})) << step;
    ASSERT_LE(objects("a").size(), 12U) << step;
  }
  for (MirroredMachine* machine : machines) machine->end();
  for (const char* state : {"last", "but", "one"}) one.replace(), one.save(state), one.save(state);
  EXPECT_EQ(objects("a").size(), 3U);
  EXPECT_EQ(objects("best").size(), 1U);
  EXPECT_EQ(objects("started").size(), 1U);
}

TEST_F(Mirroring, TwoMachinesKeepEachOthersLastCheckpoint) {
  one.start();
  one.save("one 0");
  two.start();
  for (int round = 1; round <= 5; ++round) {
    const std::string last = "one " + std::to_string(round - 1);
    for (int again = 0; again < 3; ++again) two.save("two " + std::to_string(round));
    EXPECT_THAT(states(), testing::Contains(last));
    for (int again = 0; again < 3; ++again) one.save("one " + std::to_string(round));
    EXPECT_THAT(states(), testing::Contains("two " + std::to_string(round)));
  }
  EXPECT_LE(states().size(), 8U);
}

TEST_F(Mirroring, AStartLeavesItsPredecessorsLastUploadToFinish) {
  std::atomic<bool> held = false;
  std::atomic<bool> reached = false;
  test::HookedFileSystem slow([&](const auto& call) {
    if (call.name != "rename" || call.path.filename() != "manifest.yml" || !held) return;
    reached = true;
    reached.notify_all();
    held.wait(true);
  });
  one.options.fileSystem = &slow;
  one.start();
  one.save("first");
  one.write("best", "b");
  held = true;
  one.commit("last");
  reached.wait(false);
  EXPECT_EQ(two.start(), "first");
  held = false;
  held.notify_all();
  one.end();
  EXPECT_EQ(two.replace(), "last");
  EXPECT_EQ(two.read("best"), "b");
}

TEST_F(Mirroring, OpensTheStoredSample) {
  const Path sample = test::sourcePath("tests/samples/mirror-v2");
  if (std::getenv("FERMATA_WRITE_SAMPLES") != nullptr) {
    one.start();
    one.write("best", "best model");
    one.save("state");
    one.end();
    std::filesystem::copy(destination, sample, std::filesystem::copy_options::recursive);
  }
  std::filesystem::copy(sample, scratch / "copy", std::filesystem::copy_options::recursive);
  two.options.destination = scratch / "copy";
  EXPECT_EQ(two.start(), "state");
  EXPECT_EQ(two.read("best"), "best model");
}

}  // namespace
}  // namespace fermata
