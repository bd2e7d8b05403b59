// These tests check a `Run` that has a mirror, on one rank and on several.
#include <gmock/gmock.h>

#include <thread>

#include "fermata/run.hpp"
#include "support/hooked_file_system.hpp"
#include "support/mirrored_machine.hpp"
#include "support/socket_peers.hpp"

namespace fermata {
namespace {

/// Each rank's state is its rank and its update. The ranks reach the mirror by their own ways.
class MirroredRun : public testing::Test {
 protected:
  static constexpr int kMirroredRanks = 3;

  MirroredRun() { std::filesystem::create_directory(scratch / "mirror"); }

  int train(int rank, Peers& peers, std::uint64_t stopIn) try {
    test::HookedFileSystem network([&](const auto& call) {
      if (call.name != "rename" || call.path.filename() == "started") return;
      if (isDown[rank]) throw std::system_error(std::make_error_code(std::errc::network_down));
      sent[rank].insert(call.path.filename());
    });
    const std::string name = "shard" + std::to_string(rank);
    std::string state = name;
    fermata::Run run(
        scratch / "store", [&](Draft& draft) { draft.write(name, state); },
        [&](const Generation& saved) { state = saved.read(name); },
        {.signals = std::nullopt,
         .ranks = {&peers, rank, kMirroredRanks},
         .log = log.sink(),
         .mirror = {.destination = scratch / "mirror", .timeout = {}, .fileSystem = &network}});
    while (run.updates() < 6) {
      if (state != name + std::string(run.updates(), '+')) return -1;
      state += '+';
      ++updates;
      if (run.updates() + 1 == stopIn && rank == 1) run.stop().requestStop();
      if (!run.afterUpdate()) break;
    }
    return run.finish();
  } catch (const std::exception& error) {
    return exitStatusFor(error);
  }

  std::vector<int> trainOnAll(std::uint64_t stopIn = 0) {
    std::deque<test::SocketPeers> peers = test::SocketPeers::connect(kMirroredRanks);
    std::vector<int> statuses(kMirroredRanks);
    std::vector<std::jthread> threads;
    threads.reserve(kMirroredRanks);
    updates = 0;
    for (int rank = 0; rank < kMirroredRanks; ++rank)
      threads.emplace_back([&, rank] { statuses[rank] = train(rank, peers[rank], stopIn); });
    threads.clear();
    return statuses;
  }

  void wipe() const { std::filesystem::remove_all(scratch / "store"); }

  test::Scratch scratch;
  test::SharedLog log;
  std::array<bool, kMirroredRanks> isDown{};
  std::array<std::set<std::string>, kMirroredRanks> sent;
  std::atomic<int> updates = 0;
};

TEST_F(MirroredRun, EachRankUploadsItsOwnShardAndAllResumeOnAnEmptyDisk) {
  EXPECT_THAT(trainOnAll(2), testing::Each(kExitStopped));
  EXPECT_THAT(sent[0], testing::ElementsAre("manifest.yml", "scheduler.yml", "shard0"));
  EXPECT_THAT(sent[2], testing::ElementsAre("shard2"));
  wipe();
  EXPECT_THAT(trainOnAll(), testing::Each(kExitFinished));
  EXPECT_EQ(updates, 4 * kMirroredRanks);
  wipe();
  EXPECT_THAT(trainOnAll(), testing::Each(kExitFinished));
  EXPECT_EQ(updates, 0);
}

TEST_F(MirroredRun, TheLeaderUploadsForARankThatCannot) {
  isDown[2] = true;
  EXPECT_THAT(trainOnAll(2), testing::Each(kExitStopped));
  EXPECT_THAT(log.text(), testing::HasSubstr("Rank 2 has not uploaded its files"));
  wipe();
  isDown[2] = false;
  trainOnAll();
  EXPECT_EQ(updates, 4 * kMirroredRanks);
}

TEST_F(MirroredRun, AllRanksExitWith75UntilTheLastCheckpointHasArrived) {
  isDown[0] = true;
  EXPECT_THAT(trainOnAll(2), testing::Each(kExitNotMirrored));
  EXPECT_THAT(trainOnAll(), testing::Each(kExitNotMirrored)) << "even if the run is finished";
  EXPECT_THAT(trainOnAll(), testing::Each(kExitNotMirrored)) << "or is found finished";
  isDown[0] = false;
  EXPECT_THAT(trainOnAll(), testing::Each(kExitFinished));
  wipe();
  EXPECT_THAT(trainOnAll(), testing::Each(kExitFinished));
  EXPECT_EQ(updates, 0);
}

}  // namespace
}  // namespace fermata
