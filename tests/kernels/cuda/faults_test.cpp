// These tests inject device failures, which only the emulation can cause on demand.
#include <gmock/gmock.h>

#include <array>
#include <future>
#include <set>
#include <thread>

#include "kernels/cuda/cuda_backend.hpp"
#include "support/emulation/machine.hpp"
#include "support/in_process.hpp"
#include "trainer/parallel/open_devices.hpp"

namespace fermata::kernels::cuda {
namespace {

using emulation::counts;
using emulation::reboot;
using testing::HasSubstr;
using test::operator+;

/// Reaches each place where the back end calls CUDA or cuBLAS.
void useEverything(const LogSink& log) {
  const auto gpu = open({.fp16 = true}, {}, log);
  const Buffer<float> memory(*gpu, 1024);
  const Matrix all{memory.data(), 3, 1};
  std::array<float, 3> values{};
  gpu->upload(std::as_bytes(std::span(values)), all.data);
  gpu->launch(Zero{all.floats(), 1});
  gpu->launch(Matmul{all.rowRange(0, 1), all.rowRange(1, 1), all.rowRange(2, 1)});
  gpu->launch(AddRows{{all.data, 1, 2}, all.row(1)});
  gpu->launch(FinishSums{});
  gpu->launch(Zero{memory.data(), memory.size()});
  const Matrix halves{memory.data(), 16, 128, 128, Type::Bfloat16};
  const Matrix row = halves.rowRange(0, 1);
  gpu->launch(Matmul{.a = row.columnRange(0, 8),
                     .b = halves.rowRange(1, 8),
                     .c = halves.rowRange(9, 1),
                     .bias = row.data});
  // Its sentence is empty, but the launch asks for more shared memory than is usual.
  const auto* zeros = halves.at<std::int32_t>(0, 0);
  gpu->launch(
      Attend{.offsets = {1, 64, zeros, zeros, zeros}, .heads = 1, .q = row, .k = row, .v = row});
  gpu->download(all.data, std::as_writable_bytes(std::span(values)));
  DeviceMemory& copies = *gpu->deviceMemory();
  copies.synchronize();
  const auto buffer = copies.allocateBuffer(4);
  copies.download(copies.snapshot(all.data, 4).get(), {buffer.get(), 4});
  copies.upload({buffer.get(), 4}, all.data);
}

TEST(GpuFaults, EachCallThatFailsIsReportedAndNothingLeaks) {
  reboot();
  useEverything(discardLog);
  const std::int64_t calls = counts().calls;
  ASSERT_GT(calls, 80);
  for (std::int64_t call = 0; call < calls; ++call) {
    reboot({.failedCall = call});
    std::string report;
    report += test::messageOf<Failure>([&] { useEverything(test::logInto(report)); });
    EXPECT_THAT(report, HasSubstr("GPU 0 failed while")) << "call " << call;
    ASSERT_EQ(counts().resources, 0) << "call " << call;
  }
}

#if __has_include(<nccl.h>)
TEST(GpuFaults, EachCallThatFailsAroundNcclIsReportedAndNothingLeaks) {
  const auto copyBothWays = [](const LogSink& log, std::int64_t failedCall) {
    reboot({.gpus = 2});
    const std::array gpus{open({0}, {}, log), open({1}, {}, log)};
    const Buffer<float> first(*gpus[0], 2);
    const Buffer<float> second(*gpus[1], 2);
    const std::int64_t before = counts().calls;
    emulation::machine().failedCall = failedCall < 0 ? emulation::kNever : before + failedCall;
    makeNcclCopier({{gpus[0].get(), gpus[1].get()}})
        ->copy({{{0, first.data(), 1, second.data(), 1},
                 {1, second.data() + 1, 0, first.data() + 1, 1}}});
    return counts().calls - before;
  };
  const std::int64_t calls = copyBothWays(discardLog, -1);
  ASSERT_GT(calls, 15);
  for (std::int64_t call = 0; call < calls; ++call) {
    std::string report;
    report += test::messageOf<Failure>([&] { copyBothWays(test::logInto(report), call); });
    EXPECT_THAT(report, HasSubstr(" failed while")) << "call " << call;
    ASSERT_EQ(counts().resources, 0) << "call " << call;
  }
}
#endif

TEST(GpuFaults, AfterAFailureThatCudaForgetsNothingCanBeRead) {
  for (const bool whileFreeing : {false, true}) {
    reboot();
    const auto gpu = open({}, {});
    const Buffer<float> state(*gpu, 1);
    void* spare = gpu->allocate(1);
    emulation::machine().failedCall = counts().calls + 1;
    if (!whileFreeing) {
      EXPECT_THROW(gpu->launch(Zero{state.data(), 1}), Failure);
    }
    gpu->release(spare);
    EXPECT_THROW(gpu->read(state.data(), 4, [](auto) { ADD_FAILURE(); }), Failure);
  }
}

TEST(GpuSnapshots, TakeTheCardsSpareMemoryAndMakeALargerBatchWaitInsteadOfFailing) {
  reboot({.memory = 64 << 20});
  StopSource stop;
  const auto gpu = open({}, stop.token());
  const Buffer<std::byte> state(*gpu, 20 << 20);
  const test::Scratch scratch;
  CheckpointStore store(scratch / "store", {});
  const auto snapshot = [&](Draft& draft) {
    draft.stage("state", FileContent().append({state.data(), state.size()}, gpu->deviceMemory()));
    EXPECT_TRUE(draft.snapshot());
    return draft.staged("state").parts[0].device != nullptr ? "on the card" : "on the host";
  };
  std::optional<Draft> draft = store.begin();
  EXPECT_STREQ(snapshot(*draft), "on the card");
  auto batch = std::async(std::launch::async, [&] { return Buffer<std::byte>(*gpu, 30 << 20); });
  EXPECT_EQ(batch.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
  draft->commit();
  std::optional larger = batch.get();

  draft.emplace(store.begin());
  EXPECT_STREQ(snapshot(*draft), "on the host");
  larger.reset();
  draft->restart();
  EXPECT_STREQ(snapshot(*draft), "on the card");
  stop.requestStop();
  EXPECT_THROW(gpu->allocate(30 << 20), Stopped);
}

class GpuRun : public testing::Test {
 protected:
  test::Arguments arguments(const std::string& folder, int end) const {
    return task.arguments(folder, "--cpu-threads 0 --after " + std::to_string(end));
  }

  /// Continues the run in "run" from update 1 towards `end`, on a machine that fails. The run must
  /// stay at update 1.
  template <class Error>
  void expectNothingSaved(const emulation::Machine& machine, int end, test::InProcess process) {
    const auto before = test::savedState(task.scratch / "run");
    reboot(machine);
    EXPECT_THROW(process.run(arguments("run", end)), Error);
    EXPECT_EQ(counts().resources, 0);
    EXPECT_EQ(test::savedState(task.scratch / "run"), before);
  }

  /// Counts what the run needs to get from update 1 to update 2.
  emulation::Counts prepare() {
    reboot();
    for (const char* folder : {"run", "whole"}) test::InProcess().run(arguments(folder, 1));
    reboot();
    test::InProcess().run(arguments("whole", 2));
    return counts();
  }

  void expectItGoesOnUnharmed() {
    reboot();
    test::InProcess().run(arguments("run", 2));
    EXPECT_EQ(task.state("run"), task.state("whole"));
  }

  test::ToyTask task{36};
};

// The last kernel is Adam's, whose fault shows only once the save has begun.
TEST_F(GpuRun, AFaultInAnyPartOfAStepIsNeverSaved) {
  for (std::int64_t kernel = prepare().kernels - 1; kernel > 0; kernel -= 37) {
    expectNothingSaved<Failure>({.faultingKernel = kernel}, 2, {});
  }
  expectItGoesOnUnharmed();
}

TEST_F(GpuRun, AFaultThatIsStillQueuedWhenAStopComesIsNeverSaved) {
  const std::int64_t adam = prepare().kernels - 1;
  bool applied = false;
  const auto stopAfterAdam = [&](const Operation& op, StopSource& stop) {
    if (applied) stop.requestStop();
    applied = applied || std::holds_alternative<Adam>(op);
  };
  expectNothingSaved<Failure>({.faultingKernel = adam}, 3, {stopAfterAdam});
  EXPECT_TRUE(applied);
  expectItGoesOnUnharmed();
}

TEST_F(GpuRun, ACopyThatFailsInTheMiddleOfASaveLeavesTheLastCheckpoint) {
  prepare();
  for (const std::int64_t intoTheSave : {5, 20, 100}) {
    const auto fail = [=](const Operation& op, StopSource& /*stop*/) {
      if (std::holds_alternative<Adam>(op))
        emulation::machine().failedCall = counts().calls + intoTheSave;
    };
    expectNothingSaved<Failure>({}, 2, {fail});
  }
  expectItGoesOnUnharmed();
}

TEST_F(GpuRun, RunningOutOfMemoryInAStepLeavesTheLastCheckpoint) {
  prepare();
  const auto exhaust = [](const Operation& op, StopSource& /*stop*/) {
    if (std::holds_alternative<Attend>(op)) emulation::machine().memory = 0;
  };
  expectNothingSaved<OutOfMemory>({}, 2, {exhaust});
  expectItGoesOnUnharmed();
}

#if __has_include(<nccl.h>)
TEST_F(GpuRun, AStopGetsOutOfAPeerCopyThatHasStalledAndSaves) {
  const auto onTwo = [&](const char* folder) {
    return arguments(folder, 2) + test::words("-d 0 1");
  };
  reboot({.gpus = 2});
  test::InProcess().run(onTwo("whole"));
  // The last NCCL group is the one that copies the second update's sums back.
  reboot({.gpus = 2, .stallingGroup = counts().groups - 1});
  StopSource stop;
  RankGroup alone(stop);
  auto running = std::async(std::launch::async,
                            [&] { return test::InProcess().run(onTwo("run"), stop, alone); });
  const auto hasStalled = [] {
    const auto lock = emulation::lockMachine();
    return counts().stalled;
  };
  while (!hasStalled()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  stop.requestStop();
  EXPECT_EQ(running.get().progress.updates, 1U);
  test::InProcess().run(onTwo("run"));
  EXPECT_EQ(task.state("run"), task.state("whole"));
}
#endif

TEST(GpuSharing, TheRanksOfAMachineShareOutItsGpusAndTouchNoOther) {
  using enum trainer::DeviceChoice::Kind;
  for (const auto& [kind, localRanks, selected] :
       {std::tuple{GpuOrCpu, 2, 0b0010}, {AllGpus, 2, 0b1010}, {AllGpus, 6, 0b0010}}) {
    reboot({.gpus = 4});
    trainer::openDevices({kind}, 1, {7, 8, 1, localRanks}, {}, discardLog);
    EXPECT_EQ(counts().selectedGpus, selected);
  }
}

TEST_F(GpuRun, TheBitsDependOnThePrecisionButNotOnTheOrderOfStreamsAndThreads) {
  std::set<std::string> states;
  for (const char* precision : {"", "--fp16 --transformer-heads 2", "--fp16"}) {
    for (const int reversed : {0, 1}) {
      reboot({.reversed = reversed});
      const std::string folder = std::to_string(reversed);
      std::filesystem::remove_all(task.scratch / folder);
      test::InProcess().run(arguments(folder, 2) +
                            test::words("--dim-emb 32 --transformer-heads 1") +
                            test::words(precision));
    }
    EXPECT_EQ(task.state("0"), task.state("1")) << precision;
    states.insert(task.state("0"));
  }
  EXPECT_EQ(states.size(), 3U);
}

TEST_F(GpuRun, OnlyOneWaitInAStepLeavesTheDeviceIdle) {
  for (const std::string precision : {"", "--fp16"}) {
    reboot();
    std::vector<std::int64_t> drains;
    test::InProcess process{[&](const Operation& op, StopSource& /*stop*/) {
      if (std::holds_alternative<Adam>(op)) drains.push_back(counts().drains);
    }};
    // Each update has the whole corpus, so the memory that it needs stops growing.
    process.run(task.arguments("run" + precision,
                               "--cpu-threads 0 --after 5u --mini-batch 36 --optimizer-delay 7 "
                               "--dim-emb 32 --transformer-heads 1 " +
                                   precision));
    EXPECT_EQ(drains.at(4) - drains.at(2), 2) << precision;
  }
}

}  // namespace
}  // namespace fermata::kernels::cuda
