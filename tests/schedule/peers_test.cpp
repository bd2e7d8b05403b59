// These tests run several schedulers on threads, with the simplest `Peers` that a host could
// supply.
#include <gmock/gmock.h>

#include <barrier>
#include <csignal>
#include <future>

#include "fermata/scheduler.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr int kPeerCount = 3;

/// Works like `MPI_Allgather`: if one rank doesn't call it, the others wait for ever.
template <class T>
class Gathering {
 public:
  std::array<T, kPeerCount> gather(int rank, const T& value) {
    values_.at(rank) = value;
    barrier_.arrive_and_wait();
    const std::array<T, kPeerCount> all = values_;
    barrier_.arrive_and_wait();
    return all;
  }

 private:
  std::array<T, kPeerCount> values_{};
  std::barrier<> barrier_{kPeerCount};
};

class Cohort : public testing::Test {
 protected:
  using Hook =
      std::function<void(int rank, std::string_view event, std::uint64_t update, StopSource&)>;

  /// This job's state is a digest of all ranks' batches, in their order.
  struct Member final : Job<int>, Peers {
    Member(Cohort& all, int number) : cohort(all), rank(number) {}

    Ballot agree(const Ballot& mine) override {
      Ballot merged;
      for (const Ballot& ballot : cohort.ballots.gather(rank, mine)) merged.merge(ballot);
      return merged;
    }
    BatchSize compute(const int& batch, const Step& step, const StopToken& /*stop*/) override {
      cohort.hook(rank, "compute", step.update, stop);
      gradient = batch * (rank + 1);
      return {1, 1};
    }
    BatchSize exchange(const Step& step, const BatchSize& /*computed*/) override {
      cohort.hook(rank, "exchange", step.update, stop);
      const auto all = cohort.gradients.gather(rank, gradient);
      gradient = all[0] + all[1] + all[2];
      return {kPeerCount, kPeerCount};
    }
    void apply(const Step& step) override {
      cohort.hook(rank, "apply", step.update, stop);
      state += std::to_string(gradient) + " ";
    }
    void validate(const Progress& progress, const StopToken& token) override {
      cohort.hook(rank, "validate", progress.updates, stop);
      token.throwIfStopped();
      done = progress.updates >= cohort.doneAfter;
    }
    bool isDone() const override { return done; }
    void save(Draft& draft, const SaveRequest& request) override {
      cohort.hook(rank, "save", request.progress.updates, stop);
      cohort.saves.push_back(request.progress.updates);
      draft.write("state", state);
    }

    Cohort& cohort;
    int rank;
    StopSource stop;
    int gradient = 0;
    std::string state;
    bool done = false;
  };

  /// Returns each rank's exit status, and leaves its state in `states`.
  std::vector<int> run() {
    CheckpointStore store(folder, {}, {&files});
    const std::optional<Generation> latest = store.latest();
    const auto resumed = savedProgress(latest);
    const std::string start = latest ? latest->read("state") : "";
    const BatchSource<int> threeBatches =
        indexedBatches(3, [](std::uint64_t epoch, std::size_t batch) {
          return static_cast<int>(epoch * 10 + batch);
        });
    const auto runRank = [&](int rank) {
      Member member(*this, rank);
      member.state = start;
      Scheduler scheduler({.endAfter = {{8}}, .validateEvery = {2}}, rank == 0 ? &store : nullptr,
                          member, member.stop, test::logInto(log));
      int status = 0;
      try {
        status = scheduler.run(member, threeBatches, resumed, prefetching.at(rank)).exitStatus();
      } catch (const std::exception& error) {
        blamesAnother.at(rank) = dynamic_cast<const PeerFailed*>(&error) != nullptr;
        status = exitStatusFor(error);
      }
      states.at(rank) = member.state;
      return status;
    };
    saves.clear();
    auto second = std::async(std::launch::async, runRank, 1);
    auto third = std::async(std::launch::async, runRank, 2);
    return {runRank(0), second.get(), third.get()};
  }

  void once(int where, std::string_view when, std::uint64_t at,
            const std::function<void(StopSource&)>& action) {
    hook = [=](int rank, std::string_view event, std::uint64_t update, StopSource& stop) {
      if (rank == where && event == when && update == at) action(stop);
    };
  }

  Hook hook = [](auto&&...) {};
  std::uint64_t doneAfter = 100;
  std::array<PrefetchOptions, kPeerCount> prefetching;
  Gathering<Ballot> ballots;
  Gathering<int> gradients;
  test::MemoryFileSystem files;
  std::string folder = "store";
  std::array<std::string, kPeerCount> states;
  std::array<bool, kPeerCount> blamesAnother{};
  std::vector<std::uint64_t> saves;
  std::string log;
};

TEST_F(Cohort, AStopOfAnyRankAnywhereEndsAllAtOneUpdateWithOneSaveAndResumesExactly) {
  ASSERT_THAT(run(), Each(0));
  const std::string whole = states[0];
  for (int rank = 0; rank < kPeerCount; ++rank) {
    for (const std::string_view event : {"compute", "exchange", "apply"}) {
      for (std::uint64_t update = 0; update < 7; ++update) {
        folder += "+";
        once(rank, event, update, [](StopSource& stop) { stop.requestStop(SIGUSR2); });
        ASSERT_THAT(run(), Each(128 + SIGUSR2));
        EXPECT_THAT(states, Each(states[0]));
        EXPECT_THAT(saves, ElementsAre(event == "compute" ? update : update + 1));
        hook = [](auto&&...) {};
        ASSERT_THAT(run(), Each(0));
        EXPECT_THAT(states, Each(whole));
      }
    }
  }
}

TEST_F(Cohort, RanksThatAreStoppedOtherwiseEndWithTheLeadersReason) {
  hook = [](int rank, std::string_view event, std::uint64_t update, StopSource& stop) {
    if (event == "compute" && update == 1) stop.requestStop(rank == 0 ? SIGINT : SIGTERM);
  };
  EXPECT_THAT(run(), Each(128 + SIGINT));
}

TEST_F(Cohort, AStopInTheLeadersLastValidationKeepsTheOthersFromFinishing) {
  once(0, "validate", 8, [](StopSource& stop) { stop.requestStop(); });
  EXPECT_THAT(run(), Each(143));
}

TEST_F(Cohort, EarlyStoppingOnTheLeaderFinishesAll) {
  doneAfter = 4;
  EXPECT_THAT(run(), Each(0));
  EXPECT_THAT(states, Each("0 6 12 60 "));
}

TEST_F(Cohort, AnyRankMayAskForASave) {
  once(2, "compute", 2, [](StopSource& stop) { stop.requestSave(); });
  EXPECT_THAT(run(), Each(0));
  EXPECT_THAT(saves, ElementsAre(3, 8));
}

TEST_F(Cohort, AfterAnotherRanksFailureTheLeaderSavesAndAllFail) {
  once(1, "compute", 5, [](StopSource&) { throw std::runtime_error("a fault"); });
  EXPECT_THAT(run(), Each(1));
  EXPECT_THAT(saves, ElementsAre(5));
  EXPECT_THAT(blamesAnother, ElementsAre(true, false, true));
}

TEST_F(Cohort, ARankThatCannotEvenStartLeavesNobodyWaiting) {
  prefetching[2].capacity = 0;
  EXPECT_THAT(run(), Each(1));
}

TEST_F(Cohort, TheLeadersFailureIsEveryRanks) {
  once(0, "compute", 5, [](StopSource&) { throw InputError("a bad line"); });
  EXPECT_THAT(run(), Each(2));
  EXPECT_THAT(saves, testing::IsEmpty());
  EXPECT_THAT(blamesAnother, ElementsAre(false, true, true));
  once(0, "save", 8, [](StopSource&) { throw SaveError("a full disk"); });
  EXPECT_THAT(run(), Each(74));
}

}  // namespace
}  // namespace fermata
