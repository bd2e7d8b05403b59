// Failures of the device, which only the emulation can cause at will.
#include <gmock/gmock.h>

#include <array>
#include <future>
#include <thread>

#include "emulation/machine.hpp"
#include "kernels/cuda/backend.hpp"
#include "support/in_process.hpp"
#include "trainer/cli/device.hpp"

namespace fermata::kernels::cuda {
namespace {

using emulation::counts;
using emulation::reboot;
using testing::HasSubstr;

/// Reaches each place where the back end calls CUDA or cuBLAS.
void useEverything(const LogSink& log) {
  const auto gpu = open({}, {}, log);
  const Buffer<float> memory(*gpu, 3);
  const Matrix all{memory.data(), 3, 1};
  std::array<float, 3> values{};
  gpu->upload(std::as_bytes(std::span(values)), all.data);
  gpu->launch(Zero{all.data, 1});
  gpu->launch(Matmul{all.rowRange(0, 1), all.rowRange(1, 1), all.rowRange(2, 1)});
  gpu->launch(AddRows{{all.data, 1, 2}, all.row(1)});
  gpu->download(all.data, std::as_writable_bytes(std::span(values)));
}

TEST(GpuFaults, EachCallThatFailsIsReportedAndNothingLeaks) {
  reboot();
  useEverything(discardLog);
  const std::int64_t calls = counts().calls;
  ASSERT_GT(calls, 80);
  for (std::int64_t call = 0; call < calls; ++call) {
    reboot({.failedCall = call});
    std::string report;
    try {
      useEverything(test::logInto(report));
    } catch (const Failure& failure) {
      report += failure.what();
    }
    EXPECT_THAT(report, HasSubstr("GPU 0 failed while")) << "call " << call;
    ASSERT_EQ(counts().resources, 0) << "call " << call;
  }
}

#if __has_include(<nccl.h>)
TEST(GpuFaults, EachCallThatFailsAroundNcclIsReportedAndNothingLeaks) {
  const auto shipBothWays = [](const LogSink& log, std::int64_t failedCall) {
    reboot({.gpus = 2});
    const std::array gpus{open({0}, {}, log), open({1}, {}, log)};
    const Buffer<float> first(*gpus[0], 2);
    const Buffer<float> second(*gpus[1], 2);
    const std::int64_t before = counts().calls;
    emulation::machine().failedCall = failedCall < 0 ? emulation::kNever : before + failedCall;
    linkByNccl({{gpus[0].get(), gpus[1].get()}})
        ->ship({{{0, first.data(), 1, second.data(), 1},
                 {1, second.data() + 1, 0, first.data() + 1, 1}}});
    return counts().calls - before;
  };
  const std::int64_t calls = shipBothWays(discardLog, -1);
  ASSERT_GT(calls, 15);
  for (std::int64_t call = 0; call < calls; ++call) {
    std::string report;
    try {
      shipBothWays(test::logInto(report), call);
    } catch (const Failure& failure) {
      report += failure.what();
    }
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

class GpuRun : public testing::Test {
 protected:
  test::Arguments arguments(const std::string& folder, int end) const {
    return task.arguments(folder, "--cpu-threads 0 --after " + std::to_string(end));
  }

  /// Takes "run" from update 1 towards `end` on a machine that breaks, which must leave it there.
  template <class Error>
  void expectNothingSaved(const emulation::Machine& machine, int end, test::InProcess process) {
    const auto before = test::savedState(task.scratch / "run");
    reboot(machine);
    EXPECT_THROW(process.run(arguments("run", end)), Error);
    EXPECT_EQ(counts().resources, 0);
    EXPECT_EQ(test::savedState(task.scratch / "run"), before);
  }

  /// What the run from update 1 to 2 needs.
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
  for (const std::int64_t intoTheSave : {20, 200, 400}) {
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
TEST_F(GpuRun, AStopGetsOutOfALinkThatHasStalledAndSaves) {
  using test::operator+;
  const auto onTwo = [&](const char* folder) {
    return arguments(folder, 2) + test::words("-d 0 1");
  };
  reboot({.gpus = 2});
  test::InProcess().run(onTwo("whole"));
  // The last group is the one that brings the second update's sums back.
  reboot({.gpus = 2, .stallingGroup = counts().groups - 1});
  StopSource stop;
  auto running = std::async(std::launch::async,
                            [&] { return test::InProcess().run(onTwo("run"), stop, nullptr); });
  const auto hasStalled = [] {
    const auto turn = emulation::takeTurn();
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

TEST_F(GpuRun, TheBitsDependOnFp16ButNotOnTheOrderOfStreamsAndThreads) {
  using test::operator+;
  prepare();
  reboot({.reversed = 1});
  test::InProcess().run(arguments("reversed", 2));
  test::InProcess().run(arguments("half", 2) + test::words("--fp16"));
  EXPECT_EQ(task.state("reversed"), task.state("whole"));
  EXPECT_NE(task.state("half"), task.state("whole"));
}

}  // namespace
}  // namespace fermata::kernels::cuda
