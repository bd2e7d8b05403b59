#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

/// Where tensors lie among the gradients and the rounded weights. See `Parameters`.
struct ComputeLayout {
  struct Place {
    std::size_t offset;
    int stride;
  };

  /// The tensors must have their offsets in the saved layout.
  explicit ComputeLayout(std::span<Parameter* const> tensors);

  std::vector<Place> places;  ///< One for each tensor.
  std::vector<kernels::WeightTile> tiles;
  std::size_t size = 0;
  std::size_t summedSize = 0;  ///< Of the tensors whose gradients no product sets. They come first.
};

}  // namespace fermata::trainer
