#pragma once

#include "trainer/data/vocabularies.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Starts the run, resumes it, or finds it finished. After the end of a stream, the outcome is
/// neither finished nor stopped. Throws `Stopped` if a stop comes while there is nothing new to
/// save, and otherwise fails as `Scheduler::run` does. A rank other than 0 only follows.
Outcome train(const TrainSettings& settings, const Environment& environment);

/// Completes `config`. Throws `InputError` if it ties embeddings of two sizes.
ModelConfig withSizes(ModelConfig config, const Vocabularies& vocabularies);

/// A quick look at the published progress alone. `train` has the last word.
bool looksFinished(const TrainSettings& settings);

}  // namespace fermata::trainer
