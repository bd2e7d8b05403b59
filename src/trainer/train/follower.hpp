#pragma once

#include "trainer/train/environment.hpp"

namespace fermata::trainer {

/// The part of a rank other than 0: it computes and applies what it is told to, until the leader
/// ends the run. It touches no file. Throws `Stopped` if the run has ended with no outcome for it.
Outcome follow(const TrainSettings& settings, const Environment& environment);

}  // namespace fermata::trainer
