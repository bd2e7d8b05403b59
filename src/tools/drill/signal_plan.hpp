// Decides which signals a drill sends, to whom, and at which moments of the job.

#pragma once

#include <csignal>
#include <deque>
#include <optional>
#include <random>

#include "tools/drill/drill_config.hpp"
#include "tools/drill/job_profile.hpp"

namespace fermata::tools {

enum class Moment {
  StartUp,
  FirstSteps,  ///< Before this start's first tick.
  MidRun,
  InPause,       ///< In a long gap between ticks.
  InSave,        ///< At a `SavePoint`.
  InSaveOfStop,  ///< A SIGTERM in mid-run, and then a SIGKILL in the save that it causes.
  Shutdown,
};

struct Aim {
  int signal = SIGTERM;
  bool wholeTree = false;
  Moment moment = Moment::MidRun;
  double fraction = 0.5;  ///< Places the signal within the start-up, or between two ticks.
  SavePoint point;
  int ordinal = 1;  ///< For `InSaveOfStop`, the kill follows this many changes to the folder.
  int misses = 0;
};

/// Where a round stands, which decides the aims that can land in its next start.
struct RoundState {
  bool isFresh;
  bool hasCheckpoint;
  /// Whether the job may now run to its end, because it is known to finish in short slots too.
  bool mayFinish;
  /// Whether the next start must get far enough to show what a signal in a save has left.
  bool followsSignalInSave;
};

/// The aims depend only on the options and on the profile. It borrows both.
class SignalPlan {
 public:
  SignalPlan(const DrillConfig& config, const JobProfile& profile);

  bool isDone() const { return pending_.empty(); }
  /// Returns nothing if no aim can land before the next round.
  std::optional<Aim> take(const RoundState& round);
  /// Takes back an aim that the job finished before.
  void retry(Aim aim);

  /// Returns one more signal in mid-run, beyond the planned number.
  Aim extra();
  /// Returns the ordinary cases: a SIGTERM for each target, and a kill at the riskiest point.
  std::vector<Aim> basics() const;

 private:
  void fill();
  Aim nextTerm();
  Aim nextKill();
  double nextFraction();

  const DrillConfig& config_;
  const JobProfile& profile_;
  std::mt19937_64 random_;
  double fraction_;
  std::deque<Aim> pending_;
  int terms_ = 0;
  int kills_ = 0;
  int stopSaves_ = 0;
  std::size_t points_ = 0;
};

}  // namespace fermata::tools
