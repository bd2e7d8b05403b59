// Finds out whether any training command is safe to preempt, by running it under signals.

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "tools/drill/drill_config.hpp"

namespace fermata::tools {

struct DrillReport {
  double undisturbedSeconds = 0;
  double disturbedSeconds = 0;  ///< The total over all rounds.
  int rounds = 0;
  int terms = 0;
  int kills = 0;
  /// The signals that came after the command had changed its folder, and before it was done.
  int inMidRun = 0;
  std::vector<double> secondsToStop;   ///< The time after each SIGTERM, in rising order.
  int lateStops = 0;                   ///< The stops that took longer than the grace period.
  std::map<std::string, int> endings;  ///< Counts each ending, such as "SIGTERM: exited with 143".
  /// The restarts together took longer than the undisturbed run, and the last one still took about
  /// as long as that run.
  bool mayKeepNoProgress = false;
  std::set<std::string> leftovers;
  std::map<std::string, bool> identical;  ///< Says for each file whether it matched in every round.
  std::set<std::string> broken;           ///< The drill has passed if there is nothing here.
  Path kept;                              ///< The drill's folder, unless it has been removed.
};

/// Runs the command undisturbed, and then in rounds until the signals are used up or a promise is
/// broken. Each round has a new folder, and restarts the command until it finishes. Throws
/// `Stopped`, or `InputError` if the undisturbed run fails or leaves nothing to compare.
DrillReport drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter);

}  // namespace fermata::tools
