#include "trainer/model/compute_layout.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace fermata::trainer {
namespace {

/// Makes three tensors of the same random shape. They are either joined or padded.
void declareThree(std::deque<Parameter>& tensors, std::size_t& savedSize, std::mt19937& random) {
  const int rows = random() % 3 == 0 ? 1 : 1 + static_cast<int>(random() % 40);
  const int cols = static_cast<int>((1 + random() % 330) * (random() % 3 == 0 ? 1 : 4));
  const bool joined = random() % 2 == 0;
  const Placement placement{random() % 2 == 0, joined ? std::to_string(savedSize) : "",
                            joined ? 0 : kernels::roundUpTo(rows, 64)};
  for (int part = 0; part < 3; ++part) {
    tensors.push_back(
        {.value = {nullptr, rows, cols}, .placement = placement, .offset = savedSize});
    savedSize += kernels::roundUpTo(tensors.back().value.size(), Parameters::kPadding);
  }
}

TEST(ComputeLayout, TilesTakeEachWeightToItsOwnPlaceOnceForAnySizes) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    std::deque<Parameter> owned;
    std::size_t savedSize = 0;
    for (int group = 0; group < 4; ++group) declareThree(owned, savedSize, random);
    std::vector<Parameter*> tensors(owned.size());
    for (std::size_t t = 0; t < owned.size(); ++t) tensors[t] = &owned[t];

    const ComputeLayout layout(tensors);
    std::vector<std::size_t> placeOf(savedSize, SIZE_MAX);
    std::vector<bool> taken(layout.size);
    for (const kernels::WeightTile& tile : layout.tiles) {
      ASSERT_LE(tile.size, kernels::WeightTile::kMaxWeights);
      ASSERT_EQ((tile.saved | tile.compute | tile.size | tile.cols | tile.stride) % 4, 0U);
      for (int i = 0; i < tile.size; ++i) {
        const std::size_t place = tile.computeOffsetOf(i);
        ASSERT_TRUE(std::exchange(placeOf.at(tile.saved + i), place) == SIZE_MAX &&
                    !taken.at(place));
        taken[place] = true;
      }
    }
    for (std::size_t t = 0; t < tensors.size(); ++t) {
      const auto [offset, stride, panel] = layout.places[t];
      ASSERT_TRUE(panel.begin <= offset && offset + tensors[t]->value.size() <= panel.end);
      const std::size_t cols = tensors[t]->value.cols;
      ASSERT_EQ(offset >= layout.summedSize, tensors[t]->placement.gradientIsSet);
      for (std::size_t i = 0; i < tensors[t]->value.size(); ++i)
        ASSERT_TRUE(placeOf[tensors[t]->offset + i] == offset + i / cols * stride + i % cols);
    }
  }
}

}  // namespace
}  // namespace fermata::trainer
