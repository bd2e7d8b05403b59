#pragma once

#include "trainer/cli/options.hpp"
#include "trainer/train/settings.hpp"

namespace fermata::trainer {

inline constexpr int kMostThreads = 4096;

/// The model, data and schedule of a run that trains on `threads`. Throws an `InputError` that
/// names the option at fault.
TrainSettings makeTrainSettings(const Options& options, int threads);

}  // namespace fermata::trainer
