// Declares the entry point of training, which starts or resumes a run and trains it.

#pragma once

#include "trainer/data/vocabulary.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Starts the run, resumes it, or finds it finished. After the end of a stream, the outcome is
/// neither finished nor stopped. Throws `Stopped` if a stop comes while there is nothing new to
/// save, and otherwise fails as `Scheduler::run` does. A rank other than 0 only follows.
Outcome train(const TrainSettings& settings, const Environment& environment);

/// Returns `config` with the sizes of the vocabularies. Throws `InputError` if it ties embeddings
/// of two sizes.
ModelConfig withSizes(ModelConfig config, const Vocabularies& vocabularies);

/// Checks quickly whether the published progress says that the run is finished. `train` makes the
/// final decision.
bool looksFinished(const TrainSettings& settings);

}  // namespace fermata::trainer
