#pragma once

#include "fermata/limits.hpp"
#include "fermata/signals.hpp"
#include "trainer/cli/options.hpp"

// The options that say when and how a process stops. They throw `InputError`.
namespace fermata::trainer {

SignalPolicy signalPolicy(const Options& options);
std::optional<int> stopFileStatus(const Options& options);

/// --time-limit counts from now. Slurm's end time counts too, unless it is 0.
StopTriggers::Options stopLimits(const Options& options, std::vector<std::string>& remarks);

}  // namespace fermata::trainer
