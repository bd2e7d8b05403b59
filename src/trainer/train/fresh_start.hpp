// Starts a new run, and keeps a repeated --no-reload from discarding that run's work.

#pragma once

#include "trainer/state/replica.hpp"
#include "trainer/state/training_state.hpp"
#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Initialises a new run's weights, from `initialWeights`, or from its seed if that is empty.
/// Throws `Stopped` or `InputError`.
void startAfresh(Replica& replica, const TrainingState& state, const Path& initialWeights,
                 const TrainSettings& settings, const Environment& env);

// A scheduler repeats a command as it is. With --no-reload in it, each time slot would discard the
// work of the one before. So the store records which command has started its run afresh.

/// Throws `InputError` if the store has an unfinished run that these same options started afresh.
/// Returns whether it has such a run that is finished.
bool refuseToDiscardOwnRun(CheckpointStore& store, const TrainSettings& settings);

/// Records whether this command has started the run with --no-reload. Call it before a new run's
/// first save. Throws `SaveError`.
void noteFreshStart(CheckpointStore& store, const TrainSettings& settings);

}  // namespace fermata::trainer
