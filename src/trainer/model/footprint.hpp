#pragma once

#include <cstdint>

#include "trainer/data/batch.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/model/model_config.hpp"

// What a pass of training takes from its arena, at the most. Weights and optimizer state are apart.
// This decides how a batch is split, and `batch_cost.hpp` what is in it.
namespace fermata::trainer {

Footprint footprintOf(const ModelConfig& config, kernels::Type precision);

std::uint64_t bytesToTrainOn(const Footprint& footprint, const MicroBatchLayout& microBatch);

}  // namespace fermata::trainer
