#pragma once

#include "trainer/cli/options.hpp"
#include "trainer/train/train_settings.hpp"

namespace fermata::trainer {

/// The model, data and schedule of a run that trains on `threads`. Throws an `InputError` that
/// names the option at fault. What was chosen, and what has no effect, is added to `remarks`.
TrainSettings makeTrainSettings(const Options& given, int threads,
                                std::vector<std::string>& remarks);

}  // namespace fermata::trainer
