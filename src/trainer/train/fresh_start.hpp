#pragma once

#include "trainer/marian/progress_file.hpp"
#include "trainer/parallel/replica.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Gives a new run its weights, by its seed or from --pretrained-model. Throws `Stopped` or
/// `InputError`.
void startAfresh(Replica& replica, const TrainingState& record, const TrainSettings& settings,
                 const Environment& env);

}  // namespace fermata::trainer
