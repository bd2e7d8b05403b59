#pragma once

#include "trainer/parallel/replica.hpp"
#include "trainer/state/training_state.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Gives a new run its weights, by its seed or from --pretrained-model. Throws `Stopped` or
/// `InputError`.
void startAfresh(Replica& replica, const TrainingState& state, const TrainSettings& settings,
                 const Environment& env);

}  // namespace fermata::trainer
