// These tests train on ranks whose emulated GPUs exchange gradients through the emulated NCCL.
#if __has_include(<nccl.h>)

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "kernels/cuda/cuda_backend.hpp"
#include "support/emulation/machine.hpp"
#include "support/mpi_job.hpp"
#include "support/on_device.hpp"
#include "support/threaded_ranks.hpp"

namespace fermata::test {
namespace {

using emulation::Counts;
using emulation::Machine;
using testing::Each;
using testing::HasSubstr;

std::int64_t countNow(std::int64_t Counts::*counter) {
  const auto lock = emulation::lockMachine();
  return emulation::counts().*counter;
}

void awaitCountAbove(std::int64_t Counts::*counter, std::int64_t before = 0) {
  while (countNow(counter) <= before) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void injectFault(std::int64_t Machine::*fault, std::int64_t value) {
  const auto lock = emulation::lockMachine();
  emulation::machine().*fault = value;
}

/// Ranks that each have the GPUs of one entry, such as "0 1".
class GpuRanks : public ThreadedRanks {
 public:
  GpuRanks(const std::vector<std::string>& gpus = {"0", "1"})
      : ThreadedRanks(static_cast<int>(gpus.size())) {
    for (int rank = 0; rank < std::ssize(gpus); ++rank)
      (*this)[rank].ownArguments = words("--devices " + gpus[rank]);
  }

  const std::string& log() { return (*this)[0].process.log; }
};

class NcclRanks : public OnDevice {
 protected:
  static constexpr const char* kThroughNccl = "The ranks share their gradients through NCCL";

  void TearDown() override { EXPECT_EQ(countNow(&Counts::resources), 0); }

  Arguments arguments(const std::string& folder, const std::string& more = "") const {
    return task.arguments(folder,
                          "--cpu-threads 0 --after 3u --optimizer-delay 1" + precision() + more);
  }

  /// Returns the state that one GPU reaches by itself, with so many parts.
  std::string stateOfOneGpu(int parts, const std::string& more = "") const {
    std::filesystem::remove_all(task.scratch / "alone");
    InProcess().run(arguments("alone", more + " --batch-parts " + std::to_string(parts)));
    return task.state("alone");
  }

  void expectItResumesExactly() const {
    GetParam().prepare();  // This also requires that nothing has leaked.
    ASSERT_THAT(GpuRanks().train(arguments("run")), Each(0));
    EXPECT_EQ(task.state("run"), stateOfOneGpu(2));
    std::filesystem::remove_all(task.scratch / "run");
  }

  /// Stops the last rank once a fault has held something up, and returns the exit statuses.
  std::vector<int> stopWhenStalled(GpuRanks& ranks) const {
    auto running = std::async(std::launch::async, [&] { return ranks.train(arguments("run")); });
    awaitCountAbove(&Counts::stalledPolls);
    ranks[1].stop.requestStop();
    return running.get();
  }

  /// Returns a hook that injects a fault just before the second update's transfers.
  static auto inSecondUpdate(std::int64_t Machine::*fault, std::int64_t value) {
    return beforeLaunch<kernels::CrossEntropy>(1, [=](StopSource&) { injectFault(fault, value); });
  }

  ToyTask task{17};  // The third batch has one pair, so all other ranks' shares are empty.
};
FERMATA_ON_EACH_DEVICE(NcclRanks);

class NcclRanksInEachPrecision : public NcclRanks {};
FERMATA_IN_EACH_PRECISION(NcclRanksInEachPrecision);

TEST_P(NcclRanksInEachPrecision, GoingFromFourToTwoToOneToFourEndsWithTheBitsOfFour) {
  const std::vector<std::string> four{"0", "1", "2", "3"};
  GpuRanks whole(four);
  ASSERT_THAT(whole.train(arguments("whole", "--after 4u")), Each(0));
  EXPECT_THAT(whole.log(), HasSubstr(kThroughNccl));
  std::string log;
  for (const int count : {4, 2, 1, 4}) {
    GpuRanks ranks({four.begin(), four.begin() + count});
    const bool isLast = count == 4 && !log.empty();
    if (!isLast) ranks[count - 1].process.onLaunch = stopBefore<kernels::Adam>(0);
    ASSERT_THAT(ranks.train(arguments("run", "--after 4u")), Each(isLast ? 0 : 143));
    log += ranks.log();
  }
  EXPECT_EQ(task.state("run"), task.state("whole"));
  EXPECT_EQ(trainingLines(log), trainingLines(whole.log()));
  expectNoFallback(task.scratch.path());
}

TEST_P(NcclRanks, AnyLayoutHasTheBitsOfOneGpuThroughNcclAndThroughTheHost) {
  const std::vector<std::tuple<std::vector<std::string>, int, std::string>> layouts{
      {{"0 1", "2 3"}, 4, task.student()},
      {{"0", "1 2 3"}, 4, "--tied-embeddings-all false"},
      {{"0", "1", "2"}, 3, "--tied-embeddings-all false --tied-embeddings --optimizer-delay 2"}};
  for (const auto& [gpus, parts, more] : layouts) {
    const std::string expected = stateOfOneGpu(parts, more);
    for (const bool nccl : {true, false}) {
      GpuRanks ranks(gpus);
      if (!nccl) ranks[1].ownArguments.emplace_back("--no-nccl");
      ASSERT_THAT(ranks.train(arguments("run", more)), Each(0)) << ranks[0].error;
      EXPECT_THAT(ranks.log(), HasSubstr(nccl ? kThroughNccl : "--no-nccl on rank 1"));
      EXPECT_EQ(task.state("run"), expected) << more << " with NCCL: " << nccl;
      std::filesystem::remove_all(task.scratch / "run");
    }
  }
}

TEST_P(NcclRanks, TheyGoThroughTheHostIfNcclIsMissingOrOldOrTwoShareAGpu) {
  GpuRanks sharing({"0", "1", "1"});
  ASSERT_THAT(sharing.train(arguments("sharing", "--after 1u")), Each(0));
  EXPECT_THAT(sharing.log(),
              HasSubstr("the host, which is slow, since ranks 1 and 2 use the same"));
  injectFault(&Machine::nccl, 0);
  GpuRanks lacking;
  ASSERT_THAT(lacking.train(arguments("lacking", "--after 1u")), Each(0));
  EXPECT_THAT(lacking.log(), HasSubstr("which is slow, since on rank 0 NCCL can't be loaded"));
  injectFault(&Machine::nccl, 2'26'05);
  GpuRanks old;
  ASSERT_THAT(old.train(arguments("old", "--after 1u")), Each(0));
  EXPECT_THAT(old.log(), HasSubstr("which is slow, since on rank 0 NCCL is older than 2.27"));
  EXPECT_EQ(countNow(&Counts::rankCalls), 0);
}

// In the second update, both ranks are held at the end of the decoder's backward pass until the
// stop.
TEST_P(NcclRanks, TransfersAreQueuedWhileTheBackwardPassGoesOnAndAStopThereEndsThem) {
  GpuRanks ranks;
  std::promise<std::int64_t> groupsOfFirstUpdate;
  std::future<std::int64_t> before = groupsOfFirstUpdate.get_future();
  for (const int rank : {0, 1}) {
    ranks[rank].process.onLaunch = [&, rank, applied = false](const kernels::Operation& op,
                                                              StopSource& stop) mutable {
      if (std::holds_alternative<kernels::Adam>(op)) {
        applied = true;
        if (rank == 0) groupsOfFirstUpdate.set_value(countNow(&Counts::rankGroups));
      } else if (applied && std::holds_alternative<kernels::EmbedBackward>(op)) {
        EXPECT_FALSE(stop.token().sleepFor(std::chrono::minutes(1)));
      }
    };
  }
  auto running = std::async(std::launch::async, [&] { return ranks.train(arguments("run")); });
  // A bucket takes two groups on each rank, and the decoder fills several.
  awaitCountAbove(&Counts::rankGroups, before.get() + 8);
  ranks[0].stop.requestStop();
  ASSERT_THAT(running.get(), Each(143));
  EXPECT_EQ(ranks[0].outcome.value().progress.updates, 1U);
  expectItResumesExactly();
}

TEST_P(NcclRanks, AStopGetsOutOfAStalledTransferAndTheLeaderSaves) {
  GpuRanks ranks;
  ranks[1].process.onLaunch = inSecondUpdate(&Machine::stalledGpu, 1);
  ASSERT_THAT(stopWhenStalled(ranks), Each(143));
  EXPECT_EQ(ranks[0].outcome.value().progress.updates, 1U);
  expectItResumesExactly();
}

TEST_P(NcclRanks, AStopGetsOutOfAStartThatARankNeverJoinsOrConnects) {
  for (const auto fault : {&Machine::stalledGpu, &Machine::unconnectedGroup}) {
    GetParam().prepare();
    injectFault(fault, 1);
    GpuRanks ranks;
    EXPECT_THAT(stopWhenStalled(ranks), Each(143));
    EXPECT_THAT(ranks.log(), testing::Not(HasSubstr("Training started")));
  }
  expectItResumesExactly();
}

TEST_P(NcclRanks, AStopFreesAThreadThatCudaHoldsUpBehindATransfer) {
  StopSource stop;
  const std::array gpus{kernels::cuda::open({0}, stop.token()),
                        kernels::cuda::open({1}, stop.token())};
  const kernels::Buffer<float> sent(*gpus[0], 1);
  const kernels::Buffer<float> received(*gpus[1], 1);
  void* spare = gpus[0]->allocate(1);
  const auto link = kernels::cuda::makeNcclLink({{gpus[0].get(), gpus[1].get()}});
  link->connect(link->newId(), 0, 2);
  injectFault(&Machine::stalledGpu, 0);
  link->copy({{{0, sent.data(), 1, received.data(), 1}}});
  auto freeing = std::async(std::launch::async, [&] { gpus[0]->release(spare); });
  awaitCountAbove(&Counts::stalledPolls);
  stop.requestStop();
  freeing.get();
  EXPECT_THROW(link->await(), Stopped);  // The stream is empty now, but nothing has arrived.
}

TEST_P(NcclRanks, NoMemoryIsFreedWhileNcclLaunchesAGroup) {
  StopSource stop;
  const std::array gpus{kernels::cuda::open({0}, stop.token()),
                        kernels::cuda::open({1}, stop.token())};
  const kernels::Buffer<float> sent(*gpus[0], 1);
  const kernels::Buffer<float> received(*gpus[1], 1);
  void* spare = gpus[1]->allocate(1);
  const auto link = kernels::cuda::makeNcclLink({{gpus[0].get(), gpus[1].get()}});
  link->connect(link->newId(), 0, 2);
  injectFault(&Machine::unconnectedGroup, countNow(&Counts::rankGroups));
  auto copying = std::async(std::launch::async, [&] {
    link->copy({{{0, sent.data(), 1, received.data(), 1}}});
  });
  awaitCountAbove(&Counts::stalledPolls);
  auto freeing = std::async(std::launch::async, [&] { gpus[1]->release(spare); });
  awaitCountAbove(&Counts::stalledPolls, countNow(&Counts::stalledPolls) + 500);
  EXPECT_EQ(freeing.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  stop.requestStop();
  freeing.get();
  EXPECT_THROW(copying.get(), Stopped);
}

class NcclFaults : public NcclRanks {};
// Each case waits for a second, so these run in one order only.
FERMATA_ON_KINDS(NcclFaults, std::vector{deviceKinds().back()});

TEST_P(NcclFaults, ABrokenConnectionOnEitherRankIsNamedAndTheLeaderSaves) {
  for (const int broken : {0, 1}) {
    GpuRanks ranks;
    ranks[broken].process.onLaunch = inSecondUpdate(&Machine::brokenGpu, broken);
    EXPECT_THAT(ranks.train(arguments("run")), Each(1));
    EXPECT_THAT(ranks[0].error,
                testing::MatchesRegex(std::string(broken == 0 ? "" : "rank 1: ") +
                                      "NCCL failed .*--no-nccl.*Update 1 is saved"));
    expectItResumesExactly();
  }
}

TEST_P(NcclFaults, ACallThatFailsEndsAllRanksAndNothingLeaks) {
  // These are the call that makes the id, one that joins, and a transfer of the first update.
  for (const int call : {0, 2, 12}) {
    GetParam().prepare();
    injectFault(&Machine::failedRankCall, call);
    GpuRanks ranks;
    EXPECT_THAT(ranks.train(arguments("run")), Each(1));
    EXPECT_THAT(ranks[0].error, HasSubstr("NCCL failed between the ranks")) << call;
  }
  expectItResumesExactly();
}

TEST_P(NcclFaults, TheLeaderSavesWhenARankIsLostInATransfer) {
  GpuRanks ranks;
  ranks.timeout = std::chrono::seconds(1);
  ranks[1].process.onLaunch = beforeLaunch<kernels::CrossEntropy>(1, [&](StopSource& /*stop*/) {
    injectFault(&Machine::stalledGpu, 1);
    ranks[1].cutOff = true;
  });
  EXPECT_THAT(ranks.train(arguments("run")), Each(1));
  EXPECT_THAT(ranks[0].error, testing::MatchesRegex("rank 1 is lost.*Update 1 is saved"));
  expectItResumesExactly();
}

class NcclUnderMpi : public NcclRanks {
 protected:
  void SetUp() override {
    NcclRanks::SetUp();
    skipWithoutMpi();
  }

  MpiJob start(int ranks, const std::string& more, const std::string& forRankOne = "") const {
    const auto prepare = [&] {
      const char* order = std::getenv("FERMATA_EMULATE");
      ::setenv("FERMATA_EMULATE", (std::string("gpus=4 ") + order).c_str(), 1);
      ::setenv("TMPDIR", task.scratch.path().c_str(), 1);  // The ranks leave NCCL's folder behind.
    };
    return {ranks, arguments("run", more), forRankOne, prepare, GetParam().program};
  }
};
FERMATA_ON_EACH_DEVICE(NcclUnderMpi);

TEST_P(NcclUnderMpi, SigtermsFromFourRanksToTwoToOneToFourLeaveTheBitsOfOneGpuWithFourParts) {
  std::string log;
  for (const int ranks : {4, 2, 1}) {
    MpiJob job = start(ranks, "--after 1000u");
    ASSERT_TRUE(job.await("Ep. ")) << job.output();
    job.signalRank(ranks - 1, SIGTERM);
    ASSERT_THAT(job.statuses(), Each(143)) << job.output();
    EXPECT_EQ(job.output().find(kThroughNccl) != std::string::npos, ranks > 1) << job.output();
    log += job.output();
  }
  const std::string end = "--after " + std::to_string(costsIn(log).size() + 1);
  ASSERT_THAT(start(4, end).statuses(), Each(0));
  EXPECT_EQ(task.state("run"), stateOfOneGpu(4, end));

  MpiJob declining = start(2, "--no-reload --after 1u", "--no-nccl");
  EXPECT_THAT(declining.statuses(), Each(0));
  EXPECT_THAT(declining.output(), HasSubstr("--no-nccl on rank 1"));
}

}  // namespace
}  // namespace fermata::test

#endif
