#pragma once

#include "trainer/cli/settings.hpp"

// The commands. They throw `InputError`, `Stopped`, or what a `Printer` throws.
namespace fermata::trainer {

void runDecode(const Options& options, const Settings& settings, const StopToken& stop,
               const Reporter& reporter);
void runScore(const Options& options, const Settings& settings, const StopToken& stop,
              const Reporter& reporter);
void runVocab(const Options& options, const StopToken& stop, const Reporter& reporter);

/// These return the exit status. Training logs its own stop, and may end the process.
int runTraining(const Settings& settings, StopSource& stop, const Reporter& reporter);
int runStatus(const Options& options, const StopToken& stop);
int runDrill(const Invocation& invocation, const StopToken& stop, const Reporter& reporter);

}  // namespace fermata::trainer
