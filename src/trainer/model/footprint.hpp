// This file computes an upper bound on the arena memory of a training pass. It doesn't include
// weights or optimizer state. The bound decides how a batch is split into micro-batches, whereas
// `batch_cost.hpp` decides which pairs are in the batch.

#pragma once

#include <cstdint>

#include "trainer/data/batch.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/model/model_config.hpp"

namespace fermata::trainer {

/// `annotated` says that the pairs have alignments or weights.
Footprint footprintOf(const ModelConfig& config, kernels::Type precision, bool annotated = false);

std::uint64_t bytesToTrainOn(const Footprint& footprint, const MicroBatchLayout& microBatch);

}  // namespace fermata::trainer
