// This file places the model's tensors in the arrays of gradients and of rounded weights.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

/// The position of each tensor in the compute layout. `Parameters` explains the two layouts.
struct ComputeLayout {
  struct Place {
    std::size_t offset;
    int stride;
    GradientRange panel;
  };

  /// Each tensor's offset in the saved layout must already be set.
  explicit ComputeLayout(std::span<Parameter* const> tensors);

  std::vector<Place> places;  ///< There is one place for each tensor.
  std::vector<kernels::WeightTile> tiles;
  std::size_t size = 0;
  /// The total size of the tensors whose gradients are only added to, not set. They come first.
  std::size_t summedSize = 0;
};

}  // namespace fermata::trainer
