// Finds out whether any training command is safe to preempt, by running it under signals.

#pragma once

#include "cli/reporter.hpp"
#include "tools/drill/drill_report.hpp"

namespace fermata::tools {

/// Runs the command undisturbed, and then in rounds until the signals are used up or a promise is
/// broken. After a fault, it tries the ordinary signals one at a time, to find what else is broken.
/// Throws `Stopped`, or `InputError` if an undisturbed run fails or leaves nothing to compare.
DrillReport drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter);

}  // namespace fermata::tools
