#include "kernels/element.hpp"

#include <gtest/gtest.h>

#include <atomic>

#include "kernels/cpu/thread_pool.hpp"

namespace fermata::kernels {
namespace {

TEST(Element, TheExponentialIsAccurateOverItsWholeRange) {
  for (int step = -87000; step <= 88000; step += 7) {
    const float x = static_cast<float>(step) / 1000;
    ASSERT_NEAR(exponential(x) / std::exp(static_cast<double>(x)), 1, 2e-7) << x;
  }
  EXPECT_EQ(exponential(-1e30F), 0);
  EXPECT_EQ(exponential(-INFINITY), 0);
}

TEST(Element, NaNIsNeverHidden) {
  EXPECT_TRUE(std::isnan(exponential(NAN)));
  EXPECT_TRUE(std::isnan(relu(NAN)));
  EXPECT_TRUE(std::isnan(swish(NAN)));
}

TEST(Element, DropoutHasItsRateAndEachPartOfTheKeyGivesAnotherMask) {
  constexpr int kSize = 100'000;
  const Dropout base{{.seed = 1}, Dropout::thresholdFor(0.1)};
  for (const RandomStream other : {RandomStream{.seed = 2},
                                   {.seed = 1 + (1ULL << 32)},
                                   {.seed = 1, .site = 1},
                                   {.seed = 1, .time = 1},
                                   {.seed = 1, .purpose = Purpose::BatchOrder}}) {
    const Dropout dropout{other, base.threshold};
    double total = 0;
    int both = 0;
    for (int i = 0; i < kSize; ++i) {
      total += dropout.factorAt(i);
      both += dropout.factorAt(i) == 0 && base.factorAt(i) == 0 ? 1 : 0;
    }
    EXPECT_NEAR(total / kSize, 1, 0.005);
    EXPECT_NEAR(both, kSize * 0.01, 150);
  }
}

TEST(ThreadPool, AStopAbandonsAnOperationBetweenTwoPieces) {
  for (const int threads : {1, 4}) {
    StopSource stop;
    cpu::ThreadPool pool(threads, stop.token());
    std::atomic<int> startedAfterStop{0};
    const auto piece = [&](int /*begin*/, int /*end*/) {
      stop.requestStop();
      ++startedAfterStop;
    };
    EXPECT_THROW(pool.forPieces(10000, 1, piece), Stopped);
    EXPECT_LE(startedAfterStop, threads);
  }
}

}  // namespace
}  // namespace fermata::kernels
