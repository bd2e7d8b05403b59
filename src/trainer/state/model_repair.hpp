#pragma once

#include "fermata/checkpoint.hpp"
#include "trainer/model/model_config.hpp"

namespace fermata::trainer {

/// The published model is a hard link, so a copy over it reaches the store. This writes it again
/// from the optimizer file, into a generation that takes the place of `damaged`, which must be the
/// store's current one. Throws `Stopped` or `SaveError`.
Generation rebuildModelFile(CheckpointStore& store, const Generation& damaged,
                            const ModelConfig& config, const StopToken& stop);

}  // namespace fermata::trainer
