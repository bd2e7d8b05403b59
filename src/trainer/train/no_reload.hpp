#pragma once

#include "fermata/checkpoint.hpp"
#include "trainer/train/train_settings.hpp"

// A scheduler repeats a command as it is. With --no-reload in it, each slot would discard the last
// one's work. So the store notes which command has started its run afresh.
namespace fermata::trainer {

/// Throws `InputError` if the store has an unfinished run that these same options started afresh.
/// Returns whether it has such a run that is finished.
bool refuseToDiscardOwnRun(CheckpointStore& store, const TrainSettings& settings);

/// Before a new run's first save. Throws `SaveError`.
void noteFreshStart(CheckpointStore& store, const TrainSettings& settings);

}  // namespace fermata::trainer
