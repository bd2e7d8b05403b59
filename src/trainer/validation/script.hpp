#pragma once

#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

/// Runs a user's script, and reads the number that its output starts with; failing that, it warns
/// and gives NaN. The first word is a file, or else a line for the shell. The others reach it as
/// they are. Throws `Stopped`, or `Halted` if the script fails.
double scoreByScript(std::vector<std::string> command, bool isFile, const StopToken& stop,
                     const Reporter& reporter);

}  // namespace fermata::trainer
