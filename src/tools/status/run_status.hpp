// Finds out whether a run is running, stopped or finished, and why, from any host's checkpoint
// store.

#pragma once

#include <map>
#include <optional>
#include <string>

#include "fermata/last_run.hpp"
#include "fermata/schedule.hpp"
#include "tools/run_name.hpp"

namespace fermata::tools {

struct RunStatus {
  struct Metric {
    std::optional<double> best;
    int stalled = 0;
  };
  struct Saved {
    Progress progress;
    std::map<std::string, Metric> metrics;
  };

  std::vector<StoreReport::Entry> checkpoints;
  /// What the newest usable checkpoint says. A host that keeps its own loop saves no progress.
  std::optional<Saved> saved;
  bool isOfModel = false;  ///< The run is the translation trainer's, and was named by its model.
  /// "running", "stopped" or "finished". It is "idle" if the host leaves no way to tell the last
  /// two apart, and "unknown" if the file system has no lock to show whether the run is alive.
  std::string state;
  std::string reason = "no reason is recorded";

  /// Sets `state` and `reason`, once the members above are filled in.
  void decide(const StoreReport& report, const std::optional<LastRun>& last);
  bool verifies() const;
};

/// Returns the update of a usable checkpoint, if it records that and still exists.
std::optional<std::uint64_t> updateOf(const StoreReport::Entry& entry);

/// Changes nothing. Throws `Stopped`, or `InputError` if `folder` is not a checkpoint store.
RunStatus statusOfStore(FileSystem& files, const Path& folder, const StopToken& stop);

/// Inspects the trainer's store, MODEL.checkpoints, in a build that has no trainer.
inline RunStatus statusOfStoreBeside(FileSystem& files, const Path& model, const StopToken& stop) {
  return statusOfStore(files, findStoreOf(model), stop);
}

}  // namespace fermata::tools
