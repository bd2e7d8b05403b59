// Runs the scheduler on a job that is ready, and handles each way in which training can end.

#pragma once

#include "trainer/train/job.hpp"
#include "trainer/train/run_files.hpp"

namespace fermata::trainer {

/// How a process records that it has used up its stream.
inline constexpr const char* kEndOfInput = "its input ended";

/// Without `resumed`, it starts at update 0. It records the outcome, and fails as `train` does.
Outcome runTrainingLoop(RunFiles& run, TranslationJob& job, BatchSource<Batch> source,
                        const std::optional<Progress>& resumed);

/// Says why a finished run has ended, such as "reached the end of its input".
std::string describeFinish(const Progress& progress, const TrainSettings& settings);

}  // namespace fermata::trainer
