#include "fermata/schedule.hpp"

#include <gtest/gtest.h>

#include <map>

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
