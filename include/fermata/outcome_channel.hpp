// Tells `fermata run` how a training has ended, past any shell, `mpirun` or `torchrun` in between.
//
// `Run` and `Scheduler` do this by themselves. A host that uses only the store calls both
// functions. They do nothing unless `fermata run` has started the process, and they ignore a
// failure to reach it. A launcher that doesn't read holds up a call for at most a second. Any
// thread may call them.

#pragma once

#include <filesystem>

namespace fermata {

/// Says that there is work to lose from now on. If the process ends without a `reportOutcome` for
/// the same `store`, the launcher takes the work for unsaved.
void reportTraining(const std::filesystem::path& store) noexcept;

/// Gives the exit status of the run in `store`. For a stop, call it only once the state is saved. A
/// later report replaces an earlier one. A rank without a store passes an empty path.
void reportOutcome(const std::filesystem::path& store, int exitStatus) noexcept;

}  // namespace fermata
