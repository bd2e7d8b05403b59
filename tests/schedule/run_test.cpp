// These tests check the one object of a host's own loop, on one rank.
#include "fermata/run.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "fermata/last_run.hpp"
#include "fermata/scheduler.hpp"
#include "support/hooked_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;

class OwnLoop : public testing::Test {
 protected:
  /// Trains as a new process would. Each update appends its number to the state.
  int train(
      std::uint64_t updates, const std::function<void(fermata::Run&)>& inUpdate = [](auto&) {}) {
    state.clear();
    options.log = [this](LogLevel /*level*/, std::string_view line) {
      const std::lock_guard lock(mutex);
      log.append(line) += '\n';
    };
    fermata::Run run(
        home, [&](Draft& draft) { draft.stage("state", bytesOf(state)); },
        [&](const Generation& saved) { state = saved.read("state"); }, options);
    while (run.updates() < updates) {
      state += std::to_string(run.updates() + 1);
      inUpdate(run);
      if (!run.afterUpdate()) break;
    }
    return run.finish();
  }

  /// Returns the state in each generation, newest first, with a mark if it is kept for good.
  std::vector<std::string> saved() const {
    std::vector<std::string> states;
    for (const Generation& one : CheckpointStore(home, {}, {.readOnly = true}).generations())
      states.push_back(one.read("state") + (one.keptForGood ? "!" : ""));
    return states;
  }

  std::string ending() const { return readLastRun(FileSystem::posix(), home).value().ending; }

  test::Scratch scratch;
  Path home = scratch / "store";
  RunOptions options;
  std::string state;
  std::mutex mutex;
  std::string log;
};

TEST_F(OwnLoop, ASignalSavesAndTheSameCallResumesFinishesAndCanGoFurther) {
  EXPECT_EQ(train(5, [](auto& run) { run.updates() == 2 ? std::raise(SIGHUP) : 0; }), 129);
  EXPECT_THAT(saved(), testing::ElementsAre("123"));
  EXPECT_EQ(ending(), "stopped by SIGHUP");
  EXPECT_EQ(train(5), 0);
  EXPECT_EQ(ending(), "reached the end");

  const auto before = test::snapshot(home);
  options.stopFile = scratch.write("STOP", "");
  EXPECT_EQ(train(5), 0);
  EXPECT_EQ(test::snapshot(home), before);
  EXPECT_EQ(train(9), 143);
  EXPECT_EQ(saved().front(), "123456");
  EXPECT_THROW(train(9), Stopped);
}

TEST_F(OwnLoop, AStopSavesOtherWorkThatHasFollowedTheLastSavedUpdate) {
  EXPECT_EQ(train(5, [](auto& run) { run.stop().requestStop(); }), 143);
  const auto validate = [&](fermata::Run& run) {
    state = "1 validated";
    run.stop().requestStop();
    EXPECT_FALSE(run.afterOtherWork());
    EXPECT_EQ(run.updates(), 1);
    throw Stopped();
  };
  EXPECT_THROW(train(5, validate), Stopped);
  EXPECT_EQ(saved().front(), "1 validated");
}

TEST_F(OwnLoop, UpdatesGoOnWhileTheWriterIsHeldAndTheSaveHasItsOwnUpdate) {
  test::HeldLanes held;
  held.hold();
  options = {.keepEvery = 4, .store = {.fileSystem = &held.files}};
  EXPECT_EQ(train(7,
                  [&](auto& run) {
                    if (run.updates() != 6) return;
                    held.awaitLane();
                    held.release();
                  }),
            0);
  EXPECT_THAT(saved(), testing::ElementsAre("1234567", "1234!"));
}

TEST_F(OwnLoop, WithoutASnapshotTheCallWaitsUntilTheStateIsWritten) {
  std::atomic<int> writes = 0;
  test::HookedFileSystem files([&](const auto& call) { writes += call.name == "write" ? 1 : 0; });
  options = {.saveEvery = 2, .store = {.fileSystem = &files, .snapshotBytes = 0}};
  EXPECT_EQ(train(3, [&](auto& run) { EXPECT_EQ(writes, run.updates() / 2); }), 0);
  EXPECT_THAT(saved(), testing::ElementsAre("123", "12"));
}

TEST_F(OwnLoop, SavesFallDueByTheClockAndOnRequest) {
  const auto stopOnceSaved = [&](fermata::Run& run) {
    state.clear();
    if (std::filesystem::exists(home / "00000001")) run.stop().requestStop();
  };
  options.saveInterval = 1ms;
  EXPECT_EQ(train(UINT64_MAX, stopOnceSaved), 143);
  std::filesystem::remove_all(home);
  options.saveInterval = 0ms;
  const auto request = [&](fermata::Run& run) {
    if (run.updates() == 0) std::raise(SIGUSR1);
    stopOnceSaved(run);
  };
  EXPECT_EQ(train(UINT64_MAX, request), 143);
  EXPECT_EQ(saved().size(), 2U);
}

TEST_F(OwnLoop, ATimeLimitStopsIt) {
  options.timeLimit = 1s;
  EXPECT_EQ(train(UINT64_MAX, [&](auto& /*run*/) { state.clear(); }), 143);
  EXPECT_EQ(ending(), "stopped by the time limit");
}

TEST_F(OwnLoop, AnExceptionOfTheHostSavesNothingNew) {
  options.saveEvery = 2;
  const auto fail = [](auto& run) { run.updates() == 2 ? throw std::range_error("NaN") : void(); };
  EXPECT_THROW(train(9, fail), std::range_error);
  EXPECT_THAT(saved(), testing::ElementsAre("12"));
  EXPECT_THAT(ending(), testing::HasSubstr("without finishing"));
}

TEST_F(OwnLoop, ABackgroundSaveThatFailsEndsTheRunWithItsError) {
  EXPECT_EQ(train(1), 0);
  test::HookedFileSystem files([](const auto& call) {
    if (call.name == "write") throw std::system_error(ENOSPC, std::generic_category());
  });
  options = {.saveEvery = 2, .store = {.fileSystem = &files}};
  const auto awaitFailure = [](fermata::Run& run) {
    EXPECT_TRUE(run.updates() < 2 || !run.stop().token().sleepFor(1min));
  };
  EXPECT_THAT(test::messageOf<SaveError>([&] { train(9, awaitFailure); }),
              testing::HasSubstr("No space"));
  EXPECT_THAT(test::namesIn(home), testing::ElementsAre("00000001", "last-run.yml", "lock"));
  EXPECT_THAT(ending(), testing::StartsWith("failed: "));
}

TEST_F(OwnLoop, AStuckSaveEndsTheProcessWithinItsGrace) {
  const auto stopWithTheWriterHeld = [&] {
    test::HeldLanes held;
    held.hold();
    options = {.grace = 100ms, .store = {.fileSystem = &held.files}};
    train(9, [](auto& run) { run.stop().requestStop(); });
  };
  EXPECT_EXIT(stopWithTheWriterHeld(), testing::ExitedWithCode(74), "");
}

TEST_F(OwnLoop, AStopNeverLooksLikeSuccessBeforeAFinishedRunGoesFurtherOrAfterItsEnd) {
  EXPECT_EQ(train(1), 0);
  const auto stopped = [&](bool afterEnd) {
    fermata::Run run(
        home, [](Draft&) {}, [](const Generation&) {}, {.grace = afterEnd ? 50ms : 0ms});
    if (afterEnd && run.finish() != 0) return 1;
    std::raise(SIGTERM);
    if (afterEnd) std::this_thread::sleep_for(1min);
    return run.finish();
  };
  EXPECT_EQ(stopped(false), 143);
  EXPECT_EXIT(stopped(true), testing::ExitedWithCode(143), "");
}

TEST_F(OwnLoop, ItTakesOverAStoreThatAHostHasUsedDirectly) {
  CheckpointStore(home, {}).save([](Draft& draft) { draft.write("state", "old"); });
  EXPECT_EQ(train(1), 0);
  EXPECT_THAT(saved(), testing::ElementsAre("old1", "old"));
}

}  // namespace
}  // namespace fermata
