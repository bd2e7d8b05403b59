#pragma once

#include "trainer/cli/settings.hpp"

// The commands besides training. They throw `InputError`, `Stopped`, or what a `Printer` throws.
namespace fermata::trainer {

void runDecode(const Options& options, const Settings& settings, const StopToken& stop,
               const Reporter& reporter);
void runScore(const Options& options, const Settings& settings, const StopToken& stop,
              const Reporter& reporter);
void runVocab(const Options& options, const StopToken& stop, const Reporter& reporter);
/// Returns the exit status.
int runStatus(const Options& options, const StopToken& stop);

}  // namespace fermata::trainer
