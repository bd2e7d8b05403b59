#include "fermata/schedule.hpp"

#include <gtest/gtest.h>

#include <random>

namespace fermata {
namespace {

TEST(Amount, NumbersTakeAFactorAndAUnit) {
  EXPECT_EQ(parseAmount("5000"), (Amount{5000, Unit::Updates}));
  EXPECT_EQ(parseAmount("2ku"), (Amount{2000, Unit::Updates}));
  EXPECT_EQ(parseAmount("300Ku"), (Amount{300'000, Unit::Updates}));
  EXPECT_EQ(parseAmount("1.1k"), (Amount{1100, Unit::Updates}));
  EXPECT_EQ(parseAmount("10e"), (Amount{10, Unit::Epochs}));
  EXPECT_EQ(parseAmount("1e3"), (Amount{1000, Unit::Updates}));
  EXPECT_EQ(parseAmount("1.5Gt"), (Amount{1'500'000'000, Unit::Labels}));
  EXPECT_EQ(parseAmount("0"), Amount{});
}

TEST(Amount, AnythingElseIsRefused) {
  for (const char* text : {"", "u", "k", "-5", "1.5", "0.5e", "10x", "10 u", " 1", "nan", "inf",
                           "1e30", "1uu", "1,000"}) {
    EXPECT_THROW(parseAmount(text), InputError) << text;
  }
}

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

TEST(Duration, ItHasAUnitOrIsSeconds) {
  using namespace std::chrono_literals;
  for (const auto& [text, time] : std::map<std::string, std::chrono::milliseconds>{{"90", 90s},
                                                                                   {"500ms", 500ms},
                                                                                   {"0.5s", 500ms},
                                                                                   {"15min", 15min},
                                                                                   {"1.5h", 90min},
                                                                                   {"2d", 48h},
                                                                                   {"0", 0s},
                                                                                   {"1e-9", 1ms}}) {
    EXPECT_EQ(parseDuration(text), time) << text;
  }
  for (const char* text : {"", "s", "15m", "-1s", "nan", "1e30d", "1:30:00", "1h30min"})
    EXPECT_THROW(parseDuration(text), InputError) << text;
}

}  // namespace
}  // namespace fermata
