// This file decides where a batch of --mini-batch-fit ends. A cost is roughly the bytes of
// activations in float32, and is the same on every device and in either precision. A checkpoint's
// `batch-bytes` is in these units, so the formulas are part of the checkpoint format, and must stay
// the same when the model's code changes.

#pragma once

#include <cstdint>

#include "trainer/data/batching.hpp"
#include "trainer/model/model_config.hpp"

namespace fermata::trainer {

PairCost batchCostOf(const ModelConfig& config);

/// Returns the total cost that fits in a workspace of `workspace` bytes.
std::uint64_t costToFill(const ModelConfig& config, std::uint64_t workspace);

}  // namespace fermata::trainer
