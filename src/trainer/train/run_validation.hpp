// Validates a run during training, keeps its best models, and resets its best scores on request.

#pragma once

#include "trainer/state/replica.hpp"
#include "trainer/state/training_state.hpp"
#include "trainer/train/environment.hpp"
#include "trainer/validation/validator.hpp"

namespace fermata::trainer {

/// Validates the weights that a save would put in the model file. It changes the best scores in
/// `state`, and logs them, only once all scores are known and the best models are on disk. Throws
/// `Stopped`, `Halted` or `SaveError`.
void validateRun(const Validator& validator, Replica& replica, TrainingState& state,
                 const TrainSettings& settings, const Environment& environment);

/// Throws `Halted` if the validation script has been run, and has never given a score.
void requireScriptToHaveScored(const BestScores& bestScores, const ValidationConfig& config);

/// Applies --valid-reset-stalled or --valid-reset-all, unless the run has already done so for this
/// data. Repeating the command after a preemption must not change the run. Nothing identifies the
/// text of a stream, so `isNextStream` says whether it is new data.
void resetBestScores(TrainingState& state, const ValidationConfig& config,
                     const std::string& validationChecksum, bool isNextStream,
                     const Reporter& reporter);

}  // namespace fermata::trainer
