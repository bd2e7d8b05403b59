#include "trainer/fuzz/targets.hpp"

#include <gtest/gtest.h>

#include <random>

namespace fermata::test {
namespace {

TEST(FuzzTargets, EachSeedIsAcceptedAndEachChangeToItIsReadOrRefused) {
  std::mt19937 random(1);
  for (const auto& [name, target] : fuzzTargets()) {
    int refused = 0;
    for (const std::string& seed : target.seeds()) {
      ASSERT_TRUE(target.read(seed)) << name << ": " << seed;
      for (int round = 0; round < 40; ++round) {
        std::string input = seed;
        input.replace(random() % input.size(), random() % 3, random() % 3,
                      static_cast<char>(random()));
        EXPECT_NO_THROW(refused += target.read(input) ? 0 : 1) << name << ": " << input;
      }
    }
    EXPECT_GT(refused, 0) << name;
  }
}

}  // namespace
}  // namespace fermata::test
