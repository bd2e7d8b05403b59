#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/reporter.hpp"
#include "tools/drill/drill_config.hpp"

// Finds out whether any training command is safe to preempt.
namespace fermata::tools {

struct DrillReport {
  double undisturbedSeconds = 0;
  double disturbedSeconds = 0;  ///< Of all rounds.
  int rounds = 0;
  int terms = 0;
  int kills = 0;
  int inMidRun = 0;  ///< After the command had changed its folder, and before it was done.
  std::vector<double> secondsToStop;   ///< After each SIGTERM, in rising order.
  int lateStops = 0;                   ///< Beyond the grace.
  std::map<std::string, int> endings;  ///< "SIGTERM: exited with 143", say.
  /// After restarts that took longer than the undisturbed run, the last took about as long as that.
  bool mayKeepNoProgress = false;
  std::set<std::string> leftovers;
  std::map<std::string, bool> identical;  ///< In every round, by file.
  std::set<std::string> broken;           ///< The drill has passed if there is nothing here.
  Path kept;                              ///< The drill's folder, unless it has been removed.
};

/// Runs the command undisturbed, and then in rounds until the signals are used up or a promise is
/// broken. A round starts it again and again in a new folder, until it finishes. Throws `Stopped`,
/// or `InputError` if the undisturbed run fails or leaves nothing to compare.
DrillReport drill(const DrillConfig& config, const StopToken& stop, const Reporter& reporter);

}  // namespace fermata::tools
