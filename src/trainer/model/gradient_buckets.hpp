// This file cuts the gradients into buckets, which can be added or sent while the backward pass is
// still working on others.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

struct GradientBuckets {
  /// They cover the gradients exactly once, in the order in which they become final.
  std::vector<GradientRange> ranges;
  /// For each stage of the backward pass, the number of buckets that are final after it.
  std::vector<std::size_t> finalAfter;
};

/// `stages` lists what each stage of the backward pass finishes, among `size` gradients. Adjacent
/// ranges are joined until they are worth a transfer. What no stage finishes comes last: that is
/// the embeddings, tied layers and all column sums.
GradientBuckets bucketsOf(std::span<const GradientRange> stages, std::size_t size);

}  // namespace fermata::trainer
