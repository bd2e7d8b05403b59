// These tests check which generations a store keeps, and going back to one of them.
#include <gmock/gmock.h>

#include <random>

#include "fermata/checkpoint.hpp"
#include "support/hooked_file_system.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using testing::ElementsAre;

class Retention : public testing::Test {
 protected:
  /// Saves the next number, as a new process would.
  void saveNext(int keepLast, bool forGood = false) {
    CheckpointStore store(home, {}, {.log = test::logInto(log), .keepLast = keepLast});
    const std::optional<Generation> last = store.latest();
    store.save([&](Draft& draft) {
      draft.write("n", std::to_string(last ? std::stoi(last->read("n")) + 1 : 1));
      if (forGood) draft.keepForGood();
    });
  }

  std::vector<std::uint64_t> ids() const {
    std::vector<std::uint64_t> found;
    for (const Generation& saved : CheckpointStore(home, {}, {.readOnly = true}).generations())
      found.insert(found.begin(), saved.id);
    return found;
  }

  test::Scratch scratch;
  Path home = scratch / "store";
  std::string log;
};

TEST_F(Retention, TheLastOnesAndThoseKeptForGoodStayAndNoOthers) {
  std::mt19937 random(1);
  for (const int keepLast : {2, 3, 5}) {
    std::filesystem::remove_all(home);
    std::set<std::uint64_t> forGood;
    for (int id = 1; id <= 14; ++id) {
      if (random() % 4 == 0) forGood.insert(id);
      saveNext(keepLast, forGood.contains(id));
      std::set<std::uint64_t> expected = forGood;
      for (int last = id; last > std::max(0, id - keepLast); --last) expected.insert(last);
      ASSERT_THAT(ids(), testing::ElementsAreArray(expected));
    }
  }
  EXPECT_EQ(log, "");
  EXPECT_THROW(CheckpointStore(home, {}, {.keepLast = 1}), std::invalid_argument);
}

TEST_F(Retention, AGenerationThatReplacesOneKeptForGoodIsKeptInstead) {
  saveNext(2, true);
  {
    CheckpointStore store(home, {});
    store.latest();
    store.save([](Draft& draft) { ASSERT_TRUE(draft.reuse("n")); });
  }
  for (int i = 0; i < 3; ++i) saveNext(2);
  EXPECT_THAT(ids(), ElementsAre(2, 4, 5));
}

TEST_F(Retention, DamageToAnyThatIsKeptIsReported) {
  for (int id = 1; id <= 6; ++id) saveNext(4, id == 1);
  for (const char* name : {"00000001/n", "00000003/n"}) test::overwrite(home / name, "x");
  test::flipBit(home / "00000001/manifest.yml", 0);
  std::vector<std::uint64_t> damaged;
  for (const auto& entry : inspectStore(FileSystem::posix(), home, {}).generations) {
    if (!entry.usable) damaged.push_back(entry.id);
  }
  EXPECT_THAT(damaged, ElementsAre(3, 1));
}

TEST_F(Retention, GoingBackCommitsACopyCanBeUndoneAndLastsEvenIfTheCopyIsDamaged) {
  for (int id = 1; id <= 6; ++id) saveNext(3, id == 2 || id == 5);
  const auto rollBack = [&](std::uint64_t id) { return CheckpointStore(home, {}).rollBack(id); };
  const auto latest = [&] { return CheckpointStore(home, {}).latest().value().read("n"); };
  EXPECT_THROW(rollBack(3), InputError);
  EXPECT_EQ(rollBack(2).id, 7U);
  EXPECT_EQ(latest(), "2");
  rollBack(6);
  EXPECT_EQ(latest(), "6");
  test::overwrite(rollBack(2).path("n"), "x");
  EXPECT_EQ(latest(), "2");
  EXPECT_THAT(test::messageOf<InputError>([&] { rollBack(9); }), testing::HasSubstr("is damaged"));

  rollBack(2);
  saveNext(3);
  EXPECT_EQ(latest(), "3");
  EXPECT_THAT(ids(), ElementsAre(2, 5, 10, 11));
  EXPECT_EQ(log, "");
}

TEST_F(Retention, NoDamageMakesARunFallBackToWhatItHasGoneBackFrom) {
  for (int id = 1; id <= 6; ++id) saveNext(2, id % 2 == 0);
  const auto latest = [&] { return CheckpointStore(home, {}).latest().value().id; };
  CheckpointStore(home, {}).rollBack(4);
  test::flipBit(CheckpointStore(home, {}).rollBack(2).directory / "manifest.yml", 0);
  EXPECT_EQ(latest(), 2U);
  test::flipBit(home / "00000008/manifest.yml", 0);
  for (int i = 0; i < 3; ++i) saveNext(2);
  ASSERT_THAT(ids(), ElementsAre(2, 4, 6, 10, 11));
  for (const char* name : {"00000010/n", "00000011/n"}) test::overwrite(home / name, "x");
  EXPECT_EQ(latest(), 2U);
}

TEST_F(Retention, ADiskThatIsFailingForNowSendsNoRunFarBack) {
  for (int id = 1; id <= 4; ++id) saveNext(2, id == 1);
  test::HookedFileSystem files([](const auto& call) {
    if (call.name == "read" && call.path.filename() == "n" &&
        call.path.parent_path().filename() != "00000001")
      throw std::system_error(EIO, std::generic_category());
  });
  EXPECT_THROW(CheckpointStore(home, {}, {&files}).latest(), std::system_error);
}

TEST(RetentionFaults, APowerCutWhileGoingBackLeavesTheLaterStateOrTheEarlier) {
  bool reached = true;
  for (int call = 0; reached; ++call) {
    test::MemoryFileSystem files;
    for (const char* state : {"earlier", "later"})
      CheckpointStore("store", {}, {&files}).save([&](Draft& draft) { draft.write("a", state); });
    files.failCall(call, true);
    bool done = false;
    test::messageOf<std::runtime_error>(
        [&] { done = CheckpointStore("store", {}, {&files}).rollBack(1).restores == 1; });
    reached = files.hasFailed();
    files.reboot(test::MemoryFileSystem::Loss::DataAndNames);
    const std::string state = CheckpointStore("store", {}, {&files}).latest().value().read("a");
    EXPECT_TRUE(state == "earlier" || (state == "later" && !done)) << call;
    EXPECT_TRUE(done || reached);
  }
}

}  // namespace
}  // namespace fermata
