// Learns from undisturbed runs how a job shows its progress, and where its saves can be cut short.

#pragma once

#include <map>
#include <optional>
#include <vector>

#include "tools/drill/job_event.hpp"

namespace fermata::tools {

/// What the drill saw of one start.
struct Trace {
  std::vector<JobEvent> events;
  /// Samples of how many of the job's processes had a handler for SIGTERM.
  std::vector<std::pair<Seconds, int>> handlers;
  Seconds time{0};
};

/// A kind of change to the folder, directly after which a signal can land.
struct SavePoint {
  enum class When { SetUp, Periodic, Final };

  EventKind kind;
  When when = When::Periodic;
};

struct JobProfile {
  /// The job is ready for a signal once this many of its processes handle SIGTERM.
  int handlers = 0;
  int usualHandlers = 0;  ///< The median while it works. It may include a data loader's workers.
  Seconds untilReady{0};
  Seconds untilWork{0};  ///< From being ready to the first step.
  Seconds work{0};       ///< From the first step to the last change to the folder.
  Seconds shutdown{0};
  Seconds total{0};

  /// The event that recurs while the job works, such as a line of its log or a periodic save. A job
  /// without one is followed by the clock, from when it is ready.
  std::optional<EventKind> tick;
  int ticks = 0;
  Seconds tickInterval{0};
  /// The usual length of a long gap between ticks, such as a validation, and the share of all gaps.
  Seconds pause{0};
  double shareOfPauses = 0;
  bool retrainsWhenFinished = false;

  std::vector<SavePoint> savePoints;    ///< Those that are most often unsafe come first.
  std::optional<EventKind> lastChange;  ///< It is set only if no earlier event is of that kind.
  std::set<std::string> knownPaths;     ///< The patterns that both undisturbed runs have written.
  std::map<std::string, int> saves;     ///< How often a path of each pattern was completed.

  /// Like `kindOf`, but all paths with a random name are of one kind.
  EventKind pointOf(const JobEvent& event) const;
  /// The patterns that were completed more than once.
  std::set<std::string> periodicPaths() const;
};

/// `finished` is a start on the folder that an undisturbed run has left.
JobProfile profileOf(const Trace& first, const Trace& second, const Trace& finished);

}  // namespace fermata::tools
