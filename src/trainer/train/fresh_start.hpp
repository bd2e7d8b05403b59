#pragma once

#include "trainer/train/environment.hpp"
#include "trainer/train/learner.hpp"
#include "trainer/train/progress_file.hpp"

namespace fermata::trainer {

/// Gives a new run its weights, by its seed or from --pretrained-model. Throws `Stopped` or
/// `InputError`.
void startAfresh(Learner& learner, const RunRecord& record, const TrainSettings& settings,
                 const Environment& env);

}  // namespace fermata::trainer
