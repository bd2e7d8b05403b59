// These tests check runs whose ranks each save a shard, with failures and kills at every call.
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "fermata/last_run.hpp"
#include "fermata/run.hpp"
#include "fermata/scheduler.hpp"
#include "support/hooked_file_system.hpp"
#include "support/memory_file_system.hpp"
#include "support/scratch.hpp"
#include "support/socket_peers.hpp"

namespace fermata {
namespace {

using test::MemoryFileSystem;
using test::SocketPeers;

/// A run in which each rank's state is its update and its rank, over and over.
struct ShardedRun {
  /// Trains up to `end`, and returns the exit status. The last rank is stopped in update `stopIn`.
  int train(int rank, Peers& peers, FileSystem& files) const try {
    std::string state = stateAt(0, rank);
    const std::string name = "shard" + std::to_string(rank);
    fermata::Run run(
        home, [&](Draft& draft) { draft.stage(name, bytesOf(state)); },
        [&](const Generation& saved) { state = saved.read(name); },
        {.saveEvery = saveEvery,
         .signals = std::nullopt,
         .ranks = {&peers, rank, ranks},
         .store = {.fileSystem = &files, .lanes = 2}});
    // This is destroyed before the run, which may wait for its writer.
    const std::shared_ptr<void> atEnd(nullptr, [&](void* /*nothing*/) { reachStop(); });
    while (run.updates() < end) {
      if (state != stateAt(run.updates(), rank)) return -1;
      state = stateAt(run.updates() + 1, rank);
      if (run.updates() + 1 == stopIn && rank == ranks - 1) {
        run.stop().requestStop(SIGINT);
        reachStop();
      }
      if (!run.afterUpdate()) break;
    }
    return run.finish();
  } catch (const std::exception& error) {
    return exitStatusFor(error);
  }

  std::vector<int> trainOnThreads(FileSystem& files) const {
    std::deque<SocketPeers> peers = SocketPeers::connect(ranks);
    std::vector<int> statuses(ranks);
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] {
        statuses[rank] = train(rank, peers[rank], files);
        peers[rank].leave();
      });
    }
    threads.clear();
    return statuses;
  }

  /// Returns the saved update, once it has checked that every shard is from that update.
  std::uint64_t savedUpdate(FileSystem& files) const {
    std::string log;
    const auto saved =
        CheckpointStore(home, {}, {&files, test::logInto(log), {}, {}, true}).latest();
    EXPECT_EQ(log, "");
    const std::uint64_t update = savedProgress(saved).value().updates;
    for (int rank = 0; rank < ranks; ++rank)
      EXPECT_TRUE(saved->read("shard" + std::to_string(rank)) == stateAt(update, rank));
    return update;
  }

  std::string stateAt(std::uint64_t update, int rank) const {
    // Only the saves that a sweep is about need to be large.
    return std::string(update == 2 || update == 3 ? bytes : 1, static_cast<char>('a' + update)) +
           std::to_string(rank);
  }

  void reachStop() const {
    *atStop = true;
    atStop->notify_all();
  }

  ShardedRun to(std::uint64_t update, std::uint64_t stop = 0) const {
    return {home, ranks, bytes, saveEvery, update, stop};
  }

  Path home;
  int ranks;
  std::size_t bytes;
  std::uint64_t saveEvery = 2;
  std::uint64_t end = 0;
  std::uint64_t stopIn = 0;
  std::shared_ptr<std::atomic<bool>> atStop = std::make_shared<std::atomic<bool>>(false);
};

struct SweepCase {
  const char* name;
  int ranks;
  std::size_t bytes;
};

std::ostream& operator<<(std::ostream& out, const SweepCase& it) { return out << it.name; }

class RunFaults : public testing::TestWithParam<std::tuple<SweepCase, MemoryFileSystem::Loss>> {};

std::string nameOfSweep(const testing::TestParamInfo<RunFaults::ParamType>& it) {
  const std::array faults{"OneError", "LostData", "PowerCut"};
  const auto& [sweep, loss] = it.param;
  return std::string(sweep.name) + faults.at(static_cast<int>(loss));
}

INSTANTIATE_TEST_SUITE_P(, RunFaults,
                         testing::Combine(testing::Values(SweepCase{"Lanes", 1, (2 << 20) + 9},
                                                          SweepCase{"Shards", 3, 9}),
                                          testing::Values(MemoryFileSystem::Loss::Nothing,
                                                          MemoryFileSystem::Loss::Data,
                                                          MemoryFileSystem::Loss::DataAndNames)),
                         nameOfSweep);

// The run resumes at update 1, starts a save at 2, and is stopped at 3. The save is held until
// then, and a little longer, since no event shows that it has been abandoned.
TEST_P(RunFaults, AtAnyCallOfAnOvertakenSaveLeaveTheOldStateOrANewOne) {
  const auto& [sweep, loss] = GetParam();
  const ShardedRun run{"store", sweep.ranks, sweep.bytes};
  int overtaken = 0;
  bool reached = true;
  for (int call = 0; reached; ++call) {
    MemoryFileSystem disk;
    disk.supportsLanes = true;
    run.to(1).trainOnThreads(disk);
    const ShardedRun stopped = run.to(9, 3);
    std::atomic<int> shards = 0;
    test::HookedFileSystem slow(
        [&](const auto& it) {
          if (it.name != "create" || !it.path.filename().native().starts_with("shard") ||
              shards++ >= run.ranks)
            return;
          stopped.atStop->wait(false);
          std::this_thread::sleep_for(std::chrono::milliseconds(10));
        },
        disk);
    disk.failCall(call, loss != MemoryFileSystem::Loss::Nothing);
    const std::vector<int> statuses = stopped.trainOnThreads(slow);
    reached = disk.hasFailed();
    disk.reboot(loss);

    const std::uint64_t update = run.savedUpdate(disk);
    ASSERT_THAT(statuses, testing::Each(testing::AnyOf(130, 74, 1))) << call;
    ASSERT_THAT(update, testing::AllOf(testing::Ge(statuses[0] == 130 ? 3 : 1), testing::Le(3)));
    ASSERT_THAT(statuses, testing::Each(statuses[0])) << call;
    overtaken += update == 3 && !disk.exists("store/00000003") ? 1 : 0;
    ASSERT_THAT(run.to(4).trainOnThreads(disk), testing::Each(0)) << call;
    ASSERT_EQ(run.savedUpdate(disk), 4U);
    ASSERT_LE(disk.list("store").size(), 3U) << "debris must be cleared";
  }
  EXPECT_GT(overtaken, 0);
}

class Shards : public testing::Test {
 protected:
  /// Runs each rank as a process, and kills `victim` just before its `call`th call to the file
  /// system. Returns whether it got that far.
  static bool trainAndKill(const ShardedRun& run, int victim, int call) {
    std::deque<SocketPeers> peers = SocketPeers::connect(run.ranks);
    std::vector<pid_t> children;
    for (int rank = 0; rank < run.ranks; ++rank) {
      if (children.emplace_back(::fork()) != 0) continue;
      for (int other = 0; other < run.ranks; ++other) other != rank ? peers[other].leave() : void();
      std::atomic<int> calls = 0;
      test::HookedFileSystem files([&](const auto& /*call*/) {
        if (rank == victim && calls++ == call) std::raise(SIGKILL);
      });
      ::_exit(run.train(rank, peers[rank], files));
    }
    peers.clear();
    bool killed = false;
    for (const pid_t child : children) {
      int status = 0;
      ::waitpid(child, &status, 0);
      killed = killed || WIFSIGNALED(status);
      EXPECT_THAT(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status),
                  testing::AnyOf(-SIGKILL, 0, 1, 74, 130));
    }
    return killed;
  }

  test::Scratch scratch;
  FileSystem& disk = FileSystem::posix();
  ShardedRun run{scratch / "store", 4, 100};
};

TEST_F(Shards, WithAnyRankKilledAtAnyCallTheGenerationIsTheOldOrANewOne) {
  for (int victim = 0; victim < run.ranks; ++victim) {
    int call = 0;
    for (bool killed = true; killed; ++call) {
      std::filesystem::remove_all(run.home);
      trainAndKill(run.to(1), -1, 0);
      killed = trainAndKill(run.to(9, 3), victim, call);
      ASSERT_THAT(run.savedUpdate(disk),
                  testing::AllOf(testing::Ge(killed ? 1 : 3), testing::Le(3)));
      trainAndKill(run.to(4), -1, 0);
      ASSERT_EQ(run.savedUpdate(disk), 4U) << "rank " << victim << " at call " << call;
    }
    EXPECT_GT(call, 12);
  }
}

TEST_F(Shards, APeriodicSaveIsCommittedWhileTheRanksTrainOn) {
  std::deque<SocketPeers> peers = SocketPeers::connect(2);
  const auto train = [&](int rank) {
    const auto save = [&](Draft& draft) { draft.write(std::to_string(rank), "state"); };
    fermata::Run own(run.home, save, {},
                     {.signals = std::nullopt, .ranks = {&peers[rank], rank, 2}});
    if (rank == 1) own.stop().requestSave();
    while (own.afterUpdate()) {
      if (rank == 0 && disk.exists(run.home / "00000001/1")) own.stop().requestStop();
    }
    EXPECT_EQ(own.finish(), 143);
  };
  const std::jthread other(train, 1);
  train(0);
  EXPECT_EQ(savedProgress(CheckpointStore(run.home, {}, {.readOnly = true}).goBackTo(1))->updates,
            1U);
}

TEST_F(Shards, ALongStepBeforeTheCommitIsNoPartOfTheSavesTime) {
  using namespace std::chrono_literals;
  std::deque<SocketPeers> peers = SocketPeers::connect(2);
  const auto train = [&](int rank) {
    fermata::Run own(
        run.home, [&](Draft& draft) { draft.stage(std::to_string(rank), std::string("state")); },
        {},
        {.saveEvery = 1, .grace = 2s, .signals = std::nullopt, .ranks = {&peers[rank], rank, 2}});
    EXPECT_TRUE(own.afterUpdate());
    std::this_thread::sleep_for(1500ms);
    EXPECT_TRUE(own.afterUpdate());
    own.stop().requestStop();
    EXPECT_FALSE(own.afterUpdate());
  };
  std::jthread other(train, 1);
  train(0);
  other.join();
  EXPECT_EQ(savedProgress(CheckpointStore(run.home, {}).latest())->updates, 3U);
  EXPECT_LT(readLastRun(disk, run.home).value().saveTime, 1500ms);
}

TEST_F(Shards, DamageToOneShardSendsAllRanksBackEvenIfNoRankReadsIt) {
  run.saveEvery = 0;
  for (const int ranks : {4, 2}) {
    std::filesystem::remove_all(run.home);
    for (const int end : {1, 2}) run.to(end).trainOnThreads(disk);
    test::flipBit(run.home / "00000002/shard3", 0);
    ShardedRun fewer = run.to(9, 2);
    fewer.ranks = ranks;
    EXPECT_THAT(fewer.trainOnThreads(disk), testing::Each(130));
    EXPECT_EQ(CheckpointStore(run.home, {}).latest().value().parent, 1U);
  }
}

TEST_F(Shards, TheLeaderRefusesAShardThatIsMissingStaleOrHasATakenName) {
  CheckpointStore leader(run.home, {});
  CheckpointStore follower(run.home, {}, {.readOnly = true});
  Draft draft = leader.begin();
  const auto errorOfGather = [&] { return test::messageOf<SaveError>([&] { draft.gather(2); }); };
  std::optional<Draft> shard = follower.join(draft.ticket(), 1);
  shard->write("a", "old");
  shard->submit();
  draft.restart();
  const DraftTicket second = draft.ticket();
  EXPECT_THAT(errorOfGather(), testing::HasSubstr("shard of rank 1 is missing"));

  Draft again = follower.join(second, 1, std::move(shard));
  again.write("a", "new");
  EXPECT_THROW(draft.write("a", "mine"), SaveError);
  EXPECT_THROW(again.commit(), std::logic_error);
}

TEST_F(Shards, RanksThatHaveMadeDifferentUpdatesSaveNothing) {
  std::deque<SocketPeers> peers = SocketPeers::connect(2);
  const auto train = [&](int rank) {
    fermata::Run own(run.home, [](Draft&) {}, {},
                     {.signals = std::nullopt, .ranks = {&peers[rank], rank, 2}});
    EXPECT_THROW(rank == 0 ? void(own.finish()) : void(own.afterUpdate()), SaveError);
  };
  const std::jthread other(train, 1);
  train(0);
  EXPECT_FALSE(disk.exists(run.home / "00000001"));
}

}  // namespace
}  // namespace fermata
