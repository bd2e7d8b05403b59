// These tests check how far the host runs ahead of the GPU, which only the emulation can measure.
#include "kernels/cuda/queue.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "kernels/cuda/cost.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "kernels/cuda/transfers.hpp"
#include "support/emulation/machine.hpp"

namespace fermata::kernels::cuda {
namespace {

using emulation::counts;

class GpuQueue : public testing::Test {
 protected:
  std::unique_ptr<Backend> start(const emulation::Machine& machine = {}) {
    emulation::reboot(machine);
    return open({}, stop.token());
  }

  StopSource stop;
};

TEST_F(GpuQueue, TheHostStaysAFewMillisecondsAheadWhetherOperationsAreShortOrLong) {
  const auto gpu = start({.memory = std::int64_t{1} << 40, .dry = 1});
  for (const std::size_t size : {1UL, 10'000'000UL, 3'000'000'000UL}) {
    const Buffer<float> memory(*gpu, size);
    const Zero op{memory.data(), size};
    const Queue::Time each = estimateTime(costOf(op), 132);
    for (int launched = 1; launched * each < 8 * (Queue::kLead + each); ++launched) {
      gpu->launch(op);
      ASSERT_LE(counts().queued * each, Queue::kLead + 2 * (Queue::kEventInterval + each)) << size;
      ASSERT_GE(counts().queued * each, std::min(launched * each, Queue::kLead + each)) << size;
    }
  }
}

TEST_F(GpuQueue, AStopQueuesNothingMoreAndTheEndDrainsAndFreesAll) {
  auto gpu = start();
  {
    const Buffer<float> memory(*gpu, 1);
    const FillUniform op{{memory.data(), 1, 1}};
    for (int i = 0; i < 100; ++i) gpu->launch(op);
    const std::int64_t launched = counts().kernels + counts().queued;
    stop.requestStop();
    EXPECT_THROW(gpu->launch(op), Stopped);
    EXPECT_EQ(counts().kernels + counts().queued, launched);
  }
  gpu.reset();
  EXPECT_EQ(counts().queued, 0);
  EXPECT_EQ(counts().resources, 0);
}

TEST_F(GpuQueue, AnUploadDoesNotWaitForTheOperationsBeforeIt) {
  const auto gpu = start();
  const Buffer<float> memory(*gpu, 1);
  gpu->launch(FillUniform{{memory.data(), 1, 1}});
  const std::array<float, 1> batch{};
  gpu->upload(std::as_bytes(std::span(batch)), memory.data());
  EXPECT_EQ(counts().kernels, 0);
}

TEST_F(GpuQueue, LaterPiecesAreOnTheirWayWhileOneIsWritten) {
  const auto gpu = start();
  const Buffer<std::byte> state(*gpu, 6 * Transfers::kSlotBytes);
  std::vector<std::int64_t> underWay;
  gpu->read(state.data(), state.size(), [&](auto) { underWay.push_back(counts().queued); });
  EXPECT_EQ(underWay, (std::vector<std::int64_t>{3, 3, 3, 2, 1, 0}));
}

TEST_F(GpuQueue, TwoGpusCanServeOneThreadInTurn) {
  const auto first = start({.gpus = 2});
  const auto second = open({.device = 1}, {});
  for (Backend* gpu : {first.get(), second.get()}) {
    const Buffer<float> memory(*gpu, 1);
    std::array<float, 1> value{1};
    gpu->launch(Zero{memory.data(), 1});
    gpu->download(memory.data(), std::as_writable_bytes(std::span(value)));
    EXPECT_EQ(value[0], 0);
  }
}

}  // namespace
}  // namespace fermata::kernels::cuda
