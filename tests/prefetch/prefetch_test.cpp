#include "fermata/prefetch.hpp"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <random>
#include <thread>
#include <vector>

#include "fermata/resources.hpp"
#include "support/scratch.hpp"

namespace fermata {
namespace {

using namespace std::chrono_literals;
using MaybeWindow = std::optional<Window<int>>;
constexpr int kEpochEnd = -1;

int label(std::uint64_t epoch, std::uint64_t window, std::size_t batch) {
  return static_cast<int>(epoch * 10000 + window * 100 + batch);
}

/// Returns a source with windows of the given sizes, whose batches take uneven times to build.
BatchSource<int> windowsOf(const std::vector<std::size_t>& sizes) {
  return [sizes](std::uint64_t epoch, std::uint64_t window, const StopToken&) -> MaybeWindow {
    if (window >= sizes.size()) return std::nullopt;
    return Window<int>{sizes[window], [=](std::size_t batch, const StopToken&) {
                         if (batch % 3 == 0) std::this_thread::sleep_for(100us);
                         return label(epoch, window, batch);
                       }};
  };
}

/// Returns a source with one endless window.
template <class Build>
BatchSource<int> builtBy(Build build) {
  return [build](std::uint64_t, std::uint64_t, const StopToken&) {
    return MaybeWindow({SIZE_MAX, build});
  };
}

TEST(Prefetch, OrderIsFixedWhateverTheThreadsCapacityAndRestarts) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    std::vector<std::size_t> sizes(1 + random() % 4);
    for (std::size_t& size : sizes) size = random() % 12;
    std::vector<int> expected;
    for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
      for (std::size_t window = 0; window < sizes.size(); ++window) {
        for (std::size_t i = 0; i < sizes[window]; ++i) expected.push_back(label(epoch, window, i));
      }
      expected.push_back(kEpochEnd);
    }

    std::vector<int> got;
    for (Cursor cursor; got.size() < expected.size();) {
      Prefetcher<int> batches(windowsOf(sizes), cursor, {},
                              {1 + random() % 9, static_cast<int>(random() % 4)});
      for (auto left = 1 + random() % 30; left > 0 && got.size() < expected.size(); --left) {
        got.push_back(batches.next().value_or(kEpochEnd));
      }
      cursor = batches.cursor();
    }
    ASSERT_EQ(got, expected) << "round " << round;
  }
}

TEST(Prefetch, BatchesAreBuiltInParallel) {
  cpu_set_t allowed;
  ASSERT_EQ(::sched_getaffinity(0, sizeof allowed, &allowed), 0);
  if (CPU_COUNT(&allowed) < 2) GTEST_SKIP() << "needs two cores";
  std::latch bothStarted(2);
  Prefetcher<int> batches(builtBy([&](std::size_t batch, const StopToken&) {
                            if (batch < 2) bothStarted.arrive_and_wait();
                            return static_cast<int>(batch);
                          }),
                          {}, {});
  EXPECT_EQ(batches.next(), 0);
  EXPECT_EQ(batches.next(), 1);
}

TEST(Prefetch, NoMoreThanItsCapacityIsBuiltAheadAndNoneLeaks) {
  using Batch = std::unique_ptr<std::shared_ptr<int>>;  // This type can't be copied.
  const auto tracker = std::make_shared<int>();
  {
    const auto build = [&](std::size_t, const StopToken&) {
      return std::make_unique<std::shared_ptr<int>>(tracker);
    };
    Prefetcher<Batch> batches(
        [&](auto, auto, const StopToken&) {
          return std::optional(Window<Batch>{1000, build});
        },
        {}, {}, {.capacity = 4});
    while (tracker.use_count() < 1 + 4) std::this_thread::yield();
    for (int i = 0; i < 500; ++i) {
      ASSERT_LE(tracker.use_count(), 1 + 4);
      batches.next();
    }
  }
  EXPECT_EQ(tracker.use_count(), 1);
}

TEST(Prefetch, AWorkersExceptionArrivesInItsTurnAndStays) {
  Prefetcher<int> batches(builtBy([](std::size_t batch, const StopToken&) {
                            if (batch >= 3) throw InputError("batch " + std::to_string(batch));
                            return static_cast<int>(batch);
                          }),
                          {}, {});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(batches.next(), i);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(test::messageOf<InputError>([&] { batches.next(); }), "batch 3");
  }
  EXPECT_EQ(batches.cursor().batch, 3U);
}

TEST(Prefetch, AReadersExceptionArrivesAfterTheBatchesBeforeIt) {
  Prefetcher<int> batches(
      [](std::uint64_t epoch, std::uint64_t window, const StopToken& stop) {
        if (window == 1) throw InputError("unreadable");
        return windowsOf({2})(epoch, window, stop);
      },
      {}, {});
  EXPECT_EQ(batches.next(), 0);
  EXPECT_EQ(batches.next(), 1);
  EXPECT_THROW(batches.next(), InputError);
}

TEST(Prefetch, AStopReachesABlockedReaderAndIsNotTakenForTheEndOfTheEpoch) {
  for (int round = 0; round < 100; ++round) {
    StopSource stop;
    std::latch reading(1);
    Prefetcher<int> batches(
        [&](std::uint64_t, std::uint64_t, const StopToken& token) -> MaybeWindow {
          reading.count_down();
          EXPECT_FALSE(token.sleepFor(1h));
          return std::nullopt;  // A careless source would do this.
        },
        {}, stop.token());
    const std::jthread stopper([&] {
      reading.wait();
      stop.requestStop();
    });
    ASSERT_THROW(batches.next(), Stopped);
    ASSERT_EQ(batches.cursor(), Cursor{});
  }
}

TEST(Prefetch, ABatchThatWasCutShortByAStopIsNeverDelivered) {
  StopSource stop;
  Prefetcher<int> batches(builtBy([&](std::size_t, const StopToken& token) {
                            stop.requestStop();
                            return token.stopRequested() ? -7 : 0;
                          }),
                          {}, stop.token());
  EXPECT_THROW(batches.next(), Stopped);
}

TEST(Prefetch, DestructionEndsEndlessWorkWithoutStoppingTheRun) {
  const StopSource stop;
  std::atomic<int> started{0};
  std::atomic<int> ended{0};
  {
    const Prefetcher<int> batches(builtBy([&](std::size_t, const StopToken& token) {
                                    ++started;
                                    while (!token.stopRequested()) std::this_thread::yield();
                                    return ++ended;
                                  }),
                                  {}, stop.token());
    while (started == 0) std::this_thread::yield();
  }
  EXPECT_EQ(ended, started);
  EXPECT_FALSE(stop.token().stopRequested());
}

/// Leaves oneTBB no address space for a thread's stack, and exits with 1 if that gives an error.
[[noreturn]] void prefetchWithoutAddressSpace() {
  ::alarm(10);
  const BatchSource<int> source = [](std::uint64_t, std::uint64_t, const StopToken&) {
    const auto batch = std::make_shared<int>();  // The thread must get its heap before the limit.
    MaybeWindow window({SIZE_MAX, [batch](std::size_t, const StopToken&) { return *batch; }});
    const rlimit nothing{};
    ::setrlimit(RLIMIT_AS, &nothing);
    return window;
  };
  Prefetcher<int> batches(source, {}, {}, {.threads = 2});
  try {
    for (int batch = 0; batch < 100; ++batch) batches.next();
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

TEST(Prefetch, AFailureOfTheTaskPoolItselfReachesTheConsumer) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "the sanitizer's shadow alone is over any limit";
#endif
  if (availableResources().cpus.size() < 2) GTEST_SKIP() << "on one core, oneTBB starts no thread";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(prefetchWithoutAddressSpace(), testing::ExitedWithCode(1), "");
}

TEST(Prefetch, ACapacityOfZeroIsRefused) {
  EXPECT_THROW(Prefetcher<int>(windowsOf({1}), {}, {}, {.capacity = 0}), std::invalid_argument);
}

}  // namespace
}  // namespace fermata
