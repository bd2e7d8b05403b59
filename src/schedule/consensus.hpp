// Takes the votes by which all ranks apply the same updates, and end in the same way.

#pragma once

#include "fermata/scheduler.hpp"

namespace fermata::detail {

/// These turn the reason for a stop into a ballot's mark, and back. No stop is 0.
int markOf(StopReason reason);
StopReason reasonOf(int mark);

/// One rank's part in the votes of a run. There is a vote before each update, then one that ends
/// the run, and a last one on the outcome. A leader that is ending the run saves first, and votes
/// afterwards. Without peers, every vote passes.
class Consensus {
 public:
  Consensus(Peers* peers, bool leads, StopSource& stop)
      : peers_(peers), leads_(leads), stop_(stop) {}

  /// Returns if every rank is to apply the update, and otherwise throws `Stopped`.
  void vote();
  /// Whether a vote has ended the run. The stop may then have come from another rank.
  bool isEnding() const { return ending_; }
  /// Whether any rank has been asked for its position.
  bool takeReportRequest();

  /// Call it once the leader has saved. It gives every rank the leader's outcome, or throws if any
  /// rank has failed.
  Outcome close(Outcome mine);
  /// Call it instead of `close` on a rank that has failed. Throws if another rank's failure decides
  /// the exit status.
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
