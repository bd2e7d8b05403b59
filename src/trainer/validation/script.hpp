// Runs the user's validation script, and reads its score.

#pragma once

#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

/// Returns the number that the script's output starts with. If there is none, it warns and returns
/// NaN. The first word of `command` is a file, or else a line for the shell. The other words are
/// passed as arguments, unchanged. Throws `Stopped`, or `Halted` if the script fails.
double scoreByScript(std::vector<std::string> command, bool isFile, const StopToken& stop,
                     const Reporter& reporter);

}  // namespace fermata::trainer
