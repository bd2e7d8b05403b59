// These tests check saves that run in the background, while training continues.
#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <thread>

#include "fermata/scheduler.hpp"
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

}  // namespace
}  // namespace fermata
