// Holds what a drill has found, and formats it as text or JSON.

#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/drill/baseline.hpp"
#include "tools/drill/fault.hpp"
#include "tools/drill/work_ledger.hpp"

namespace fermata::tools {

struct DrillReport {
  JobProfile profile;
  Seconds undisturbed{0};
  Seconds disturbed{0};  ///< The total over all rounds.
  Seconds grace{0};
  int rounds = 0;
  std::vector<SentSignal> signals;
  std::vector<double> secondsToStop;   ///< The time after each SIGTERM.
  int lateStops = 0;                   ///< The stops that took longer than the grace period.
  std::map<std::string, int> endings;  ///< Counts each ending, such as "SIGTERM: exited with 143".
  CheckpointHabits checkpoints;
  std::set<std::string> leftovers;
  Comparison outputs;  ///< For each file, its verdict over all rounds.
  std::map<std::string, std::string> leftOut;
  std::vector<Fault> faults;  ///< The drill has passed if there are none.
  Path kept;                  ///< The drill's folder, unless it has been removed.

  /// Keeps only the first fault of each kind for each signal and target.
  void add(Fault fault);
  void add(const Comparison& round);
  int inMidRun() const;
};

/// `words` are the arguments of `fermata drill`, for the command that repeats it.
std::string reportAsText(const DrillReport& report, const std::vector<std::string>& words);
std::string reportAsJson(const DrillReport& report, const std::vector<std::string>& words);

}  // namespace fermata::tools
