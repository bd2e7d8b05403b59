#include "trainer/parallel/rank_collectives.hpp"

#include <gmock/gmock.h>

#include <random>

#include "kernels/cpu/cpu_backend.hpp"
#include "support/threaded_ranks.hpp"
#include "trainer/parallel/device_all_reduce.hpp"

namespace fermata::trainer {
namespace {

/// Returns values whose magnitudes differ so much that the order of a sum changes its bits.
std::vector<float> raggedValues(int owner, std::size_t size) {
  std::minstd_rand random(owner + 1);
  std::vector<float> values(size);
  for (float& value : values)
    value =
        std::ldexp(static_cast<float>(random() % 2001) - 1000, -static_cast<int>(random() % 24)) /
        3;
  return values;
}

std::vector<float> sumInOrder(int owners, std::size_t size) {
  std::vector<float> sum = raggedValues(0, size);
  for (int owner = 1; owner < owners; ++owner)
    std::ranges::transform(sum, raggedValues(owner, size), sum.begin(), std::plus<>());
  return sum;
}

TEST(AllReduce, EveryRankGetsTheSumInTheOrderOfTheRanksAndTheLeadersArray) {
  for (const auto& [count, length] : {std::pair{2, 1}, {3, 2}, {5, 1003}, {3, 400'001}}) {
    const std::size_t size = length;
    const std::vector<float> expected = sumInOrder(count, size);
    double squares = 0;
    for (const double value : expected) squares += value * value;

    const auto check = [&](RankGroup& ranks) {
      const auto backend = kernels::cpu::makeBackend(1, {});
      const RankInfo rankInfo = ranks.rankInfo();
      std::vector<float> mine = raggedValues(rankInfo.rank, size);
      std::vector<float> second(size);
      const ReducedScalars sums =
          allReduce(ranks, {{{backend.get(), mine.data()}, {backend.get(), second.data()}}}, size,
                    rankInfo.rank + 1);
      EXPECT_TRUE(mine == expected && second == expected);
      EXPECT_EQ(sums.numbers, rankInfo.ranks * (rankInfo.ranks + 1) / 2);
      EXPECT_NEAR(sums.squares, squares, squares * 1e-12);

      mine = raggedValues(rankInfo.rank, size);
      broadcast(ranks, *backend, mine.data(), size);
      EXPECT_TRUE(mine == raggedValues(0, size));
      ranks.agree({});
      return 0;
    };
    EXPECT_THAT(test::ThreadedRanks(count).each(check), testing::Each(0));
  }
}

TEST(AllReduce, EveryDeviceGetsTheSumInTheOrderOfTheDevicesHoweverItIsCut) {
  const auto backend = kernels::cpu::makeBackend(1, {});
  for (const auto& [devices, rows, most] :
       {std::tuple{2, 1, 1000}, {3, 7, 1000}, {4, 33, 600}, {3, 10, 1}}) {
    std::deque<Parameters> owned;
    std::vector<const Parameters*> copies;
    for (int device = 0; device < devices; ++device) {
      Parameters& copy = owned.emplace_back(*backend, kernels::Type::Float32);
      copy.declare("w", rows, 64, Initial::Zeros);
      copy.allocate(true);
      std::ranges::copy(raggedValues(device, copy.size()), copy.gradients());
      copies.push_back(&copy);
    }
    const auto copier = kernels::makeHostCopier(std::vector(devices, backend.get()));
    DeviceAllReduce(copies, *copier, most).run();
    for (const Parameters& copy : owned)
      EXPECT_EQ(std::vector(copy.gradients(), copy.gradients() + copy.size()),
                sumInOrder(devices, copy.size()));
  }
}

}  // namespace
}  // namespace fermata::trainer
