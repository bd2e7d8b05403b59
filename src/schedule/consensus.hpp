#pragma once

#include "fermata/scheduler.hpp"

namespace fermata::detail {

/// One rank's part in the votes of a run: one before each update, one that fails, and a last one
/// on how the run has ended. A leader that is leaving saves first, and votes afterwards. Without
/// peers, every vote passes.
class Consensus {
 public:
  Consensus(Peers* peers, bool leads, StopSource& stop)
      : peers_(peers), leads_(leads), stop_(stop) {}

  /// Returns if every rank is to apply the update, and otherwise throws `Stopped`.
  void vote();
  /// Whether a vote has failed, so that the stop may be another rank's.
  bool isEnding() const { return ending_; }
  /// Whether any rank has been asked for its position.
  bool takeReportRequest();

  /// Once the leader has saved: gives every rank its outcome, or throws if any has failed.
  Outcome close(Outcome mine);
  /// For a rank that has failed. Throws if another's failure decides the exit status.
  void closeAfterFailure(int status);

 private:
  Ballot cast(const Ballot& mine);
  Ballot castLast(Ballot mine);

  Peers* peers_;
  bool leads_;
  StopSource& stop_;
  bool ending_ = false;
  int failure_ = 0;  // The highest exit status that a rank has failed with.
  bool reportWanted_ = false;
};

}  // namespace fermata::detail
