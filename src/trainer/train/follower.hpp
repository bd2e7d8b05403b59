// Trains as a follower, which is any rank but 0. A follower gets its batches from rank 0, the
// leader, and computes their gradients. It reads no corpus and writes no checkpoint.

#pragma once

#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// Returns when the leader ends the run. Throws `Stopped` if the run ends without an outcome.
Outcome follow(const TrainSettings& settings, const Environment& env);

}  // namespace fermata::trainer
