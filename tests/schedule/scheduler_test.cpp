#include "fermata/scheduler.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <thread>

#include "fermata/signals.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// This source has two windows of two batches in each epoch.
std::optional<Window<int>> fourBatches(std::uint64_t epoch, std::uint64_t window,
                                       const StopToken& /*stop*/) {
  if (window >= 2) return std::nullopt;
  return Window<int>{2, [=](std::size_t batch, const StopToken&) {
                       return static_cast<int>(epoch * 100 + window * 10 + batch);
                     }};
}

/// A job whose state is a record of every call that it has received.
struct Story final : Job<int> {
  BatchSize compute(const int& batch, const Step& step, const StopToken& /*stop*/) override {
    gradient = std::to_string(batch) + "@" + std::to_string(step.learningRate);
    onEvent("compute");
    return {3, 10};
  }
  void apply(const Step& step) override {
    onEvent("apply");
    state += std::to_string(step.update) + ":" + gradient + " ";
  }
  void save(Draft& draft, const SaveRequest& request) override {
    onEvent("save");
    if (request.periodic) state += "periodic ";
    saves.push_back(request.progress.updates);
    draft.write("state", state);
  }
  void report(const Progress& progress) override {
    onEvent("report");
    state += "report ";
    reports.push_back(progress.updates);
  }
  void epochEnded(const Progress& progress) override {
    onEvent("epoch");
    state += "seen " + std::to_string(progress.samplesInEpoch) + " ";
  }

  void validate(const Progress& progress, const StopToken& stop) override {
    onEvent("validate");
    stop.throwIfStopped();
    state += "valid" + std::to_string(progress.updates) + " ";
  }
  bool isDone() const override { return state.find("valid21") != std::string::npos; }

  std::function<void(std::string_view)> onEvent = [](std::string_view) {};
  std::string state, gradient;
  std::vector<std::uint64_t> saves, reports;
};

/// Holds the files that survive from one process to the next. Each `run` stands for a new process.
struct Machine {
  using Hook = std::function<void(std::string_view event, StopSource&)>;

  Outcome run(const Schedule& schedule, const Hook& hook = {},
              const BatchSource<int>& source = fourBatches) {
    StopSource stop;
    job = {};
    if (hook) job.onEvent = [&](std::string_view event) { hook(event, stop); };
    CheckpointStore store("store", stop.token(), {&files});
    const auto latest = store.latest();
    if (latest) job.state = latest->read("state");
    return Scheduler(schedule, store, stop, test::logInto(log))
        .run(job, source, savedProgress(latest));
  }

  test::MemoryFileSystem files;
  Story job;
  std::string log;
};

/// Returns a hook that acts on the `n`th event of one kind, counting from 1.
template <class Action>
Machine::Hook at(std::string_view kind, int n, Action action) {
  return [=](std::string_view event, StopSource& stop) mutable {
    if (event == kind && --n == 0) action(stop);
  };
}

void requestStop(StopSource& stop) { stop.requestStop(); }

TEST(Scheduler, ItEndsAtWhicheverLimitComesFirst) {
  EXPECT_EQ(Machine().run({.endAfter = {{6}}}).progress.updates, 6U);
  EXPECT_EQ(Machine().run({.endAfter = {{2, Unit::Epochs}, {100}, {0}}}).progress.updates, 8U);
  const Outcome outcome = Machine().run({.endAfter = {{45, Unit::Labels}}});
  EXPECT_EQ(outcome.progress, (Progress{5, 50, 3, {1, 0, 1}, true}));
  EXPECT_EQ(outcome.exitStatus(), 0);
}

TEST(Scheduler, ItReportsAndSavesWhenDueAndNeverSavesAStateTwice) {
  Machine machine;
  machine.run(
      {.endAfter = {{9}}, .reportEvery = {35, Unit::Labels}, .reportFirst = 2, .saveEvery = {3}});
  EXPECT_THAT(machine.job.reports, ElementsAre(1, 2, 4, 7));
  EXPECT_THAT(machine.job.saves, ElementsAre(3, 6, 9));
  EXPECT_THAT(machine.files.list("store"), ElementsAre("00000002", "00000003"));
}

TEST(Scheduler, TheWaitForDataLeavesOutTheTimeOfSteps) {
  using Clock = std::chrono::steady_clock;
  Machine machine;
  Clock::duration inSteps{};
  const auto start = Clock::now();
  const Outcome outcome = machine.run({.endAfter = {{4}}}, [&](auto, auto&) {
    const auto begin = Clock::now();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    inSteps += Clock::now() - begin;
  });
  EXPECT_GT(outcome.waitedForData, Clock::duration{});
  EXPECT_LE(outcome.waitedForData, Clock::now() - start - inSteps);
}

TEST(Scheduler, AStopAtAnyEventResumesToTheSameStory) {
  const Schedule schedule{.endAfter = {{3, Unit::Epochs}},
                          .reportEvery = {2},
                          .validateEvery = {4},
                          .saveEvery = {4},
                          .learningRate = {1, {3}, {5}}};
  Machine undisturbed;
  int events = 0;
  const Outcome expected = undisturbed.run(schedule, [&](auto, auto&) { ++events; });

  for (int stopAt = 0; stopAt < events; ++stopAt) {
    Machine machine;
    int event = 0;
    const Outcome first = machine.run(schedule, [&](auto, StopSource& stop) {
      if (event++ == stopAt) stop.requestStop();
    });
    EXPECT_EQ(first.exitStatus(), first.progress.finished ? 0 : 143);
    EXPECT_EQ(first.progress.finished, stopAt >= events - 2) << "the last epoch's end and its save";
    EXPECT_EQ(machine.run(schedule).progress, expected.progress);
    EXPECT_EQ(machine.job.state, undisturbed.job.state) << "stopped at event " << stopAt;
  }
}

TEST(Scheduler, ItValidatesWhenDueAndAtTheEndButNeverTwice) {
  Machine machine;
  const Schedule schedule{.endAfter = {{5}}, .validateEvery = {2}, .saveEvery = {4}};
  EXPECT_EQ(machine.run(schedule, at("validate", 2, requestStop)).progress.updates, 4U);
  EXPECT_FALSE(machine.run(schedule, at("validate", 2, requestStop)).progress.finished);
  EXPECT_TRUE(machine.run(schedule).progress.finished);
  machine.run(schedule);
  EXPECT_THAT(machine.job.state,
              testing::MatchesRegex("[^v]*valid2 [^v]*valid4 periodic [^v]*valid5 "));
}

TEST(Scheduler, AReportThatIsCutShortByAStopCostsNoValidation) {
  Machine machine;
  const Schedule schedule{.endAfter = {{4}}, .reportEvery = {2}, .validateEvery = {2}};
  EXPECT_EQ(machine.run(schedule, at("report", 1, [](auto&) { throw Stopped(); })).exitStatus(),
            143);
  machine.run(schedule);
  EXPECT_THAT(machine.job.state, HasSubstr("valid2"));
}

TEST(Scheduler, AJobThatIsDoneEndsTheRun) {
  const Outcome outcome = Machine().run({.validateEvery = {7}});
  EXPECT_EQ(outcome.progress.updates, 21U);
  EXPECT_TRUE(outcome.progress.finished);
}

TEST(Scheduler, AHaltIsPassedOnAfterASave) {
  Machine machine;
  EXPECT_THROW(machine.run({}, at("compute", 4, [](auto&) { throw Halted("dry"); })), Halted);
  EXPECT_THAT(machine.job.saves, ElementsAre(3));
}

TEST(Scheduler, AStopDropsTheGradientsInFlightButNeverHalfAnApply) {
  EXPECT_EQ(Machine().run({}, at("compute", 3, requestStop)).progress.updates, 2U);
  EXPECT_EQ(Machine().run({}, at("apply", 3, requestStop)).progress.updates, 3U);
}

TEST(Scheduler, AStopBeforeTheFirstUpdateSavesTheInitialStateOnce) {
  Machine machine;
  machine.run({}, at("compute", 1, requestStop));
  EXPECT_THAT(machine.job.saves, ElementsAre(0));
  machine.run({}, at("compute", 1, requestStop));
  EXPECT_THAT(machine.job.saves, ElementsAre());
}

TEST(Scheduler, AFinishedRunWritesNothingUnlessItsScheduleGrows) {
  Machine machine;
  machine.run({.endAfter = {{5}}});
  EXPECT_EQ(machine.run({.endAfter = {{5}}}).exitStatus(), 0);
  EXPECT_THAT(machine.job.saves, ElementsAre());
  machine.run({.endAfter = {{7}}});

  Machine direct;
  direct.run({.endAfter = {{7}}});
  EXPECT_EQ(machine.job.state, direct.job.state);
}

TEST(Scheduler, SignalsSaveReportAndStopWithTheirOwnStatus) {
  const SignalHandlers handlers({.actions = {{SIGUSR1, SignalAction::SaveAndContinue},
                                             {SIGUSR2, SignalAction::Report},
                                             {SIGHUP, SignalAction::SaveAndExit}}});
  Machine machine;
  std::vector<int> signals{SIGHUP, SIGUSR2, SIGUSR1};
  const Outcome outcome = machine.run({}, [&](std::string_view event, StopSource&) {
    if (event != "compute") return;
    std::raise(signals.back());
    signals.pop_back();
  });
  EXPECT_EQ(outcome.exitStatus(), 129);
  EXPECT_THAT(machine.job.saves, ElementsAre(1, 2));
  EXPECT_THAT(machine.log, HasSubstr("At update 2, 6 samples into epoch 1"));
}

TEST(Scheduler, AfterAFailureNothingDoubtfulIsSaved) {
  Machine machine;
  const Schedule schedule{.saveEvery = {2}};
  EXPECT_THROW(machine.run(schedule, at("compute", 4, [](auto&) { throw std::domain_error(""); })),
               std::domain_error);
  EXPECT_THAT(machine.job.saves, ElementsAre(2));
  EXPECT_THROW(machine.run(schedule, at("apply", 2, [](auto&) { throw Stopped(); })),
               std::logic_error);
  EXPECT_THAT(machine.job.saves, ElementsAre());
}

TEST(Scheduler, AFullDiskIsASaveErrorAndTheLastCheckpointStands) {
  Machine machine;
  const auto fillDisk = [&](auto&) { machine.files.failCall(0, true); };
  EXPECT_THROW(machine.run({.saveEvery = {2}}, at("save", 2, fillDisk)), SaveError);
  machine.files.reboot(test::MemoryFileSystem::Loss::Nothing);
  EXPECT_EQ(machine.run({}, at("compute", 1, requestStop)).progress.updates, 2U);
}

TEST(Scheduler, AStopCountsAgainstALastValidationOnlyIfItInterruptsIt) {
  for (const auto& [event, status] : {std::pair("validate", 143), std::pair("save", 0)}) {
    Machine machine;
    StopSource stop;
    CheckpointStore store("store", stop.token(), {&machine.files});
    machine.job.onEvent = [&stop, when = event](std::string_view now) {
      if (now == when) stop.requestStop(SIGTERM);
    };
    Scheduler scheduler({.validateEvery = {9}}, store, stop);
    EXPECT_EQ(scheduler.validate(machine.job, {.updates = 4}).exitStatus(), status);
  }
}

TEST(Scheduler, AnEmptyEpochIsAnErrorAndNoEndlessLoop) {
  const auto nothing = [](auto, auto, const StopToken&) { return std::optional<Window<int>>(); };
  EXPECT_THROW(Machine().run({}, {}, nothing), InputError);
}

TEST(Scheduler, WithoutProgressItDiscardsARunOnlyIfAskedTo) {
  test::MemoryFileSystem files;
  StopSource stop;
  CheckpointStore store("store", stop.token(), {&files});
  Story job;
  Scheduler({.endAfter = {{5}}}, store, stop).run(job, fourBatches, std::nullopt);
  Scheduler shorter({.endAfter = {{2}}}, store, stop);
  EXPECT_THAT(test::messageOf<InputError>([&] { shorter.run(job, fourBatches, std::nullopt); }),
              HasSubstr("runAfresh"));
  EXPECT_EQ(savedProgress(store.latest()).value().updates, 5U);
  shorter.runAfresh(job, fourBatches);
  EXPECT_EQ(savedProgress(store.latest()).value().updates, 2U);
}

TEST(Scheduler, AnEpochThatIsEmptyAfterUpdatesSavesThemAndIsNoBadInput) {
  Machine machine;
  const auto oneEpoch = [](std::uint64_t epoch, std::uint64_t window, const StopToken& stop) {
    return epoch == 0 ? fourBatches(epoch, window, stop) : std::nullopt;
  };
  EXPECT_THROW(machine.run({}, {}, oneEpoch), Halted);
  EXPECT_THAT(machine.job.saves, ElementsAre(4));
}

}  // namespace
}  // namespace fermata
