// These tests check saves that run in the background, while training continues.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <thread>

#include "fermata/scheduler.hpp"
#include "support/hooked_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;

/// This job's state is the number of updates. It has no lock, so that ThreadSanitizer notices if a
/// save overlaps an update.
struct Counter final : Job<int> {
  BatchSize compute(const int& /*batch*/, const Step& /*step*/, const StopToken& stop) override {
    onCompute(state, stop);
    return {1, 1};
  }
  void apply(const Step& /*step*/) override { ++state; }
  bool savesInBackground() const override { return true; }
  void save(Draft& draft, const SaveRequest& request) override {
    onSave(request.progress.updates);
    EXPECT_EQ(state, request.progress.updates);
    draft.write("state", std::to_string(state));
    saves.push_back(state);
  }
  void saved(const Generation& /*generation*/) override { onSaved(); }

  std::uint64_t state = 0;
  std::vector<std::uint64_t> saves;
  std::function<void(std::uint64_t, const StopToken&)> onCompute = [](auto, const auto&) {};
  std::function<void(std::uint64_t)> onSave = [](auto) {};
  std::function<void()> onSaved = [] {};
};

class Background : public testing::Test {
 protected:
  Outcome run(const Schedule& schedule) {
    const auto endless = [](auto, auto, const StopToken&) {
      return std::optional(Window<int>{100, [](auto, const StopToken&) { return 0; }});
    };
    return Scheduler(schedule, store, stop).run(job, endless, std::nullopt);
  }

  std::string savedState() { return test::slurp(store.latest().value().directory / "state"); }

  test::Scratch scratch;
  CheckpointStore store{scratch / "store", {}};
  StopSource stop;
  Counter job;
};

TEST_F(Background, TheNextComputeRunsDuringASaveAndLaterStepsDuringItsEnd) {
  std::latch computing(1);
  std::latch wellPast(1);
  job.onCompute = [&](std::uint64_t update, const StopToken&) {
    if (update == 4) computing.count_down();
    if (update == 6) wellPast.count_down();
  };
  job.onSave = [&](auto) {
    computing.wait();
    std::this_thread::sleep_for(10ms);  // This exposes an `apply` that doesn't wait for the save.
  };
  job.onSaved = [&] { wellPast.wait(); };
  EXPECT_TRUE(run({.endAfter = {{9}}, .saveEvery = {4}}).progress.finished);
  EXPECT_THAT(job.saves, testing::ElementsAre(4, 8, 9));
  EXPECT_EQ(savedState(), "9");
}

TEST_F(Background, AStopDuringASaveDropsTheGradientsAndSavesNothingTwice) {
  job.onSave = [&](auto) { stop.requestStop(); };
  const Outcome outcome = run({.saveEvery = {3}});
  EXPECT_EQ(outcome.exitStatus(), 143);
  EXPECT_THAT(job.saves, testing::ElementsAre(3));
  EXPECT_EQ(savedState(), "3");
}

TEST_F(Background, AStopThatComesAsASaveEndsNeedsNoRoomForAFourthGeneration) {
  std::latch stopped(1);
  job.onCompute = [&](std::uint64_t update, const StopToken&) {
    if (update < 7) return;
    stop.requestStop();
    stopped.count_down();
  };
  job.onSaved = [&] {
    if (job.saves.back() == 6) stopped.wait();
  };
  EXPECT_EQ(run({.saveEvery = {2}}).progress.updates, 7U);
  EXPECT_EQ(store.generations().size(), 3U);
}

TEST_F(Background, AFailedSaveEndsEvenALongStepAndIsThrown) {
  job.onSave = [](std::uint64_t update) {
    if (update == 4) throw std::system_error(std::make_error_code(std::errc::no_space_on_device));
  };
  job.onCompute = [](std::uint64_t update, const StopToken& token) {
    if (update == 4 && !token.sleepFor(1h)) throw Stopped();
  };
  EXPECT_THAT(test::messageOf<SaveError>([&] { run({.saveEvery = {2}}); }),
              testing::HasSubstr("No space"));
  EXPECT_EQ(savedState(), "2");
}

TEST_F(Background, SavesAlsoFallDueByTheClock) {
  std::atomic<int> saves = 0;
  job.onSaved = [&] {
    if (++saves == 3) stop.requestStop();
  };
  const Outcome outcome = run({.saveInterval = 5ms});
  EXPECT_GE(job.saves.size(), 3U);
  EXPECT_EQ(savedState(), std::to_string(outcome.progress.updates));
}

/// This job stages its state, which fills three chunks with the number of updates.
struct Filler final : Job<int> {
  BatchSize compute(const int& /*batch*/, const Step& step, const StopToken& /*stop*/) override {
    onCompute(step.update);
    return {1, 1};
  }
  void apply(const Step& step) override {
    state.assign(state.size(), static_cast<char>('1' + step.update));
  }
  bool savesInBackground() const override { return true; }
  void save(Draft& draft, const SaveRequest& /*request*/) override {
    draft.stage("state", bytesOf(state));
  }

  std::string state = std::string(5 << 20, '0');
  std::function<void(std::uint64_t)> onCompute;
};

class Snapshots : public testing::Test {
 protected:
  /// Holds up the save of update 2 until `act` has been called after `updates`, and returns the
  /// states that are then saved, newest first.
  std::string run(Schedule schedule, std::uint64_t updates, const std::function<void()>& act) {
    std::jthread releaser;
    job.onCompute = [&](std::uint64_t update) {
      if (update != updates) return;
      held.awaitLane();
      act();
      // No event shows that the scheduler has abandoned a save, and releasing it first would only
      // let that save end.
      releaser = std::jthread([&] {
        std::this_thread::sleep_for(100ms);
        held.release();
      });
    };
    held.hold();
    schedule.saveEvery = {schedule.keepEvery.count == 0 ? 2U : 0U};
    const auto batches = indexedBatches(100, [](auto, auto) { return 0; });
    outcome = Scheduler(schedule, store, stop, test::logInto(log)).run(job, batches, std::nullopt);
    std::string states;
    for (const Generation& saved : store.generations()) {
      const std::string state = saved.read("state");
      EXPECT_EQ(state.find_first_not_of(state[0]), std::string::npos);
      EXPECT_EQ(savedProgress(saved)->updates, state[0] - '0');
      states += state.substr(0, 1) + (saved.keptForGood ? "!" : "");
    }
    return states;
  }

  test::Scratch scratch;
  test::HeldLanes held;
  StopSource stop;
  CheckpointStore store{scratch / "store", stop.token(), {.fileSystem = &held.files, .lanes = 1}};
  Filler job;
  Outcome outcome;
  std::string log;
};

TEST_F(Snapshots, AnUpdateGoesOnWhileTheWriterIsHeld) {
  EXPECT_EQ(run({.endAfter = {{4}}}, 3, [] {}), "42");
}

TEST_F(Snapshots, AStopOvertakesTheSaveAndInheritsItsMark) {
  EXPECT_EQ(run({.keepEvery = {2}}, 3, [&] { stop.requestStop(); }), "3!");
  EXPECT_THAT(test::namesIn(scratch / "store"), testing::ElementsAre("00000001", "lock"));
}

TEST_F(Snapshots, AStopWithNothingNewFinishesTheSave) {
  EXPECT_EQ(run({}, 2, [&] { stop.requestStop(); }), "2");
  EXPECT_THAT(log,
              testing::MatchesRegex("Saved update 2 in [0-9]* ms; training waited [.0-9]* ms\n"));
}

TEST_F(Snapshots, AStopWithNoTimeForANewSaveFinishesTheOld) {
  EXPECT_EQ(run({.deadline = std::chrono::steady_clock::now()}, 3, [&] { stop.requestStop(); }),
            "2");
  EXPECT_EQ(outcome.progress.updates, 2U);
  EXPECT_EQ(outcome.exitStatus(), 143);
  EXPECT_THAT(log, testing::HasSubstr("no time to save update 3"));
}

}  // namespace
}  // namespace fermata
