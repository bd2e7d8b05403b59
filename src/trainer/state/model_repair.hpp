// Rebuilds a damaged model file from the optimizer file of the same checkpoint.

#pragma once

#include "fermata/checkpoint.hpp"
#include "trainer/model/model_config.hpp"

namespace fermata::trainer {

/// The published model is a hard link, so copying over it damages the store's file too. This writes
/// the model again, into a new generation that replaces `damaged`. `damaged` must be the store's
/// current generation. Throws `Stopped` or `SaveError`.
Generation rebuildModelFile(CheckpointStore& store, const Generation& damaged,
                            const ModelConfig& config, const StopToken& stop);

}  // namespace fermata::trainer
