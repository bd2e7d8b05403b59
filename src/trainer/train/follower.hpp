// Runs a rank other than 0, which computes and applies what the leader sends, and touches no file.

#pragma once

#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Returns when the leader ends the run. Throws `Stopped` if the run ends without an outcome.
Outcome follow(const TrainSettings& settings, const Environment& env);

}  // namespace fermata::trainer
