#pragma once

#include <cstdint>

#include "trainer/data/batch.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/model/config.hpp"

// What a pass of training takes from its arena, at the most. Weights and optimizer state are apart.
namespace fermata::trainer {

/// A checkpoint holds the size of its fitted batches in these units, so a change here needs a
/// migration of `batch-bytes`.
Footprint footprintOf(const ModelConfig& config);

/// With the logits.
std::uint64_t bytesToTrainOn(const ModelConfig& config, const SliceLayout& slice);

/// The bytes of `workspace` that are left for sentences, once the logits have theirs.
std::uint64_t roomForSentences(const ModelConfig& config, std::uint64_t workspace);

}  // namespace fermata::trainer
