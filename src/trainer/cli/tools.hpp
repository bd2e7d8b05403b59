#pragma once

#include "trainer/cli/settings.hpp"

// The commands. They throw `InputError`, `Stopped`, or what a `Printer` throws.
namespace fermata::trainer {

class RankGroup;

void runDecode(const Options& options, const Settings& settings, const StopToken& stop,
               const Reporter& reporter);
void runScore(const Options& options, const Settings& settings, const StopToken& stop,
              const Reporter& reporter);
void runVocab(const Options& options, const StopToken& stop, const Reporter& reporter);

/// An error as the log is to have it. In training, that is with advice.
std::string explain(const std::exception& error);
std::string explainInTraining(const std::exception& error);

/// These return the exit status. Training logs its own stop, and may end the process.
int runTraining(const Settings& settings, StopSource& stop, RankGroup* ranks,
                const Reporter& reporter);
int runWorkers(const Invocation& invocation, StopSource& stop, const Reporter& reporter);
int runStatus(const Options& options, const StopToken& stop);
int runDrill(const Invocation& invocation, const StopToken& stop, const Reporter& reporter);

}  // namespace fermata::trainer
