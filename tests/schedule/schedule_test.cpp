#include "fermata/schedule.hpp"

#include <gtest/gtest.h>

#include <random>

namespace fermata {
namespace {

TEST(LearningRate, WarmsUpFromZeroAndThenDecays) {
  const LearningRate rate{.base = 1e-3, .warmup = {5}, .inverseSqrt = {8}};
  EXPECT_EQ(rate.at({.updates = 0}), 0);
  EXPECT_DOUBLE_EQ(rate.at({.updates = 1}), 2e-4);
  EXPECT_DOUBLE_EQ(rate.at({.updates = 8}), 1e-3);
  EXPECT_DOUBLE_EQ(rate.at({.updates = 32}), 5e-4);
}

TEST(LearningRate, CanCountLabelsAndStartItsDecayLate) {
  const LearningRate rate{.base = 1, .inverseSqrt = {100, Unit::Labels}, .inverseSqrtStart = 1000};
  EXPECT_EQ(rate.at({.updates = 5000, .labels = 1000}), 1);
  EXPECT_DOUBLE_EQ(rate.at({.labels = 1300}), 0.5);
}

TEST(Progress, ReadsBackAsItWasWritten) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 50; ++round) {
    const Progress progress{
        random(), random(), random(), {random(), random(), random()}, round % 2 == 0};
    EXPECT_EQ(parseProgress(formatProgress(progress)), progress);
  }
}

TEST(Progress, OtherTextIsRefused) {
  for (const char* text : {"", "version: 1", "version: 2", "[", "just words"}) {
    EXPECT_THROW(parseProgress(text), InputError) << text;
  }
}

TEST(LearningRate, ACyclingWarmUpStartsAgainAfterEachTop) {
  const LearningRate rate{.base = 3, .warmup = {3}, .warmupCycles = true};
  std::uint64_t updates = 0;
  for (const double expected : {0, 1, 2, 3, 1, 2, 3, 1})
    EXPECT_DOUBLE_EQ(rate.at({updates++}), expected);
}

}  // namespace
}  // namespace fermata
