#pragma once

#include <cstdint>

#include "trainer/data/batching.hpp"
#include "trainer/model/model_config.hpp"

// Where a batch of --mini-batch-fit ends. Costs are roughly bytes of activations in float32, and
// are the same on every device and in either precision. A checkpoint's `batch-bytes` is in these
// units, so the formulas are part of its format, and must not follow changes of the model's code.
namespace fermata::trainer {

PairCost batchCostOf(const ModelConfig& config);

/// The cost that one workspace of so many bytes allows.
std::uint64_t costToFill(const ModelConfig& config, std::uint64_t workspace);

}  // namespace fermata::trainer
