// Decides whether a job that exits in good order at a stop also saves its work.

#pragma once

#include "tools/drill/fault.hpp"
#include "tools/drill/work_ledger.hpp"

namespace fermata::tools {

/// One stop proves nothing: it may drop the step under way, and a periodic save may follow it by
/// chance. So this returns a fault only if most of the stops that had work to save saved none.
std::optional<Fault> findStopsThatSaveNothing(const JobProfile& profile,
                                              const CheckpointHabits& habits);

}  // namespace fermata::tools
