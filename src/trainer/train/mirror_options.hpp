// Says what a run's mirror holds beside its checkpoints, and ties it to the process's limits.

#pragma once

#include "fermata/mirror.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// The result borrows `environment`.
MirrorOptions mirrorOptions(const TrainSettings& settings, const Environment& environment);

}  // namespace fermata::trainer
