// Plays one round of a drill: starts the job in a new folder, signals it and restarts it until it
// has finished, and judges each ending.

#pragma once

#include "tools/drill/drill_folder.hpp"
#include "tools/drill/drill_report.hpp"

namespace fermata::tools {

/// It borrows everything, and adds what it finds to the report. Its calls throw as `runSlot` does.
class Round {
 public:
  struct Parts {
    const DrillConfig& config;
    const DrillFolder& folder;
    const Baseline& baseline;
    DrillReport& report;
    const StopToken& stop;
  };

  Round(const Parts& parts, std::string name);

  /// Starts the job, which may do `share` of its work before the signal. Returns whether the signal
  /// landed. Without an aim, the job runs to its end.
  bool start(const std::optional<Aim>& aim, double share = 0);

  /// Whether the job has finished, or can't go on.
  bool isOver() const { return finished_ || stuck_; }
  bool isFinished() const { return finished_; }
  bool isFresh() const { return sent_.empty(); }
  /// Whether it has finished although no start did the whole work, or nearly.
  bool hasKeptWork() const { return finished_ && !isFresh() && !hadLongStart_; }
  const WorkLedger& ledger() const { return ledger_; }
  const Slot& last() const { return last_; }
  const std::vector<SentSignal>& sent() const { return sent_; }

  Outputs outputs() const;
  RunHistory history() const;
  /// Adds a fault that the last signal has led to.
  void blame(FaultKind kind, std::string what);

 private:
  void tally();
  void judgeOwnEnd(bool ignoredCheckpoint);
  void judgeStop();
  void judgeSuccessAfterStop();
  bool isComplete() const;

  const Parts parts_;
  const std::string name_;
  WorkLedger ledger_;
  Slot last_;
  std::vector<SentSignal> sent_;
  bool finished_ = false;
  bool stuck_ = false;
  bool hadLongStart_ = false;
};

}  // namespace fermata::tools
