// Describes the ways in which a job can fail a drill, each with its promise and its usual cause.

#pragma once

#include <string>
#include <vector>

#include "tools/drill/slot.hpp"

namespace fermata::tools {

enum class FaultKind {
  LateStop,
  IgnoresSigterm,
  Differs,
  RerunChanges,
  NotRepeatable,
  RestartFails,
  RestartHangs,
  LostCheckpoint,
  FromScratch,
  Retrains,
  StopSavesNothing,
  DiesOfSigterm,
  WrongStatus,
  WrongStatusForTree,
  FalseSuccess,
  EndsBeforeSave,
  Leftovers,
  Untested,
};

struct Fault {
  FaultKind kind;
  std::string what;
  /// The signal that led to it. There are several if the drill couldn't tell which of them did.
  std::vector<SentSignal> signals;
  std::vector<std::string> lastLines;

  /// Returns a promise such as "Exact", or a heading for a drill that could show nothing.
  const char* promise() const;
  const char* usualCause() const;
};

/// Returns, for example, "SIGTERM to the whole tree".
std::string describeTarget(const SentSignal& signal);
/// Returns, for example, "in mid-run".
std::string describePhase(const SentSignal& signal);

}  // namespace fermata::tools
