#include "schedule/consensus.hpp"

#include <utility>

namespace fermata::detail {
namespace {

// These are indices into a ballot's marks. The mark of a failure is its exit status.
constexpr std::size_t kStopMark = 1;
constexpr std::size_t kFailureMark = 2;
constexpr std::size_t kFinishedMark = 3;
constexpr std::size_t kSaveMark = 4;
constexpr std::size_t kReportMark = 5;

constexpr int kSignalNumbers = 256;

StopReason reasonIn(const Ballot& ballot) { return reasonOf(ballot.marks[kStopMark]); }

}  // namespace

int markOf(StopReason reason) {
  return static_cast<int>(reason.kind) * kSignalNumbers + reason.signal;
}

StopReason reasonOf(int mark) {
  return {static_cast<StopReason::Kind>(mark / kSignalNumbers), mark % kSignalNumbers};
}

Ballot Consensus::cast(const Ballot& mine) {
  Peers* const peers = std::exchange(peers_, nullptr);  // It stays null if `agree` throws.
  const Ballot agreed = peers->agree(mine);
  peers_ = peers;
  ending_ = agreed.ends();
  failure_ = std::max(failure_, agreed.marks[kFailureMark]);
  return agreed;
}

void Consensus::vote() {
  if (peers_ == nullptr) return;
  Ballot mine;
  if (!leads_) {
    mine.marks[kSaveMark] = stop_.takeSaveRequest() ? 1 : 0;
    mine.marks[kReportMark] = stop_.takeReportRequest() ? 1 : 0;
  }
  const Ballot agreed = cast(mine);
  if (agreed.ends()) {
    if (agreed.marks[kStopMark] != 0) stop_.requestStop(reasonIn(agreed));
    throw Stopped();
  }
  if (leads_ && agreed.marks[kSaveMark] != 0) stop_.requestSave();
  reportWanted_ = agreed.marks[kReportMark] != 0;
}

bool Consensus::takeReportRequest() {
  const bool own = stop_.takeReportRequest();
  return std::exchange(reportWanted_, false) || own;
}

Ballot Consensus::castLast(Ballot mine) {
  mine.end();
  if (!ending_) {
    Ballot leaving = mine;
    leaving.marks[kStopMark] = markOf(stop_.token().reason());
    cast(leaving);
  }
  mine.marks[kFailureMark] = std::max(mine.marks[kFailureMark], failure_);
  const Ballot agreed = cast(mine);
  peers_ = nullptr;
  return agreed;
}

Outcome Consensus::close(Outcome mine) {
  if (peers_ == nullptr) return mine;
  Ballot ballot;
  if (leads_) {
    if (!mine.progress.finished) {
      stop_.requestStop();  // Another rank may have given no reason.
      ballot.marks[kStopMark] = markOf(stop_.token().reason());
    }
    ballot.marks[kFinishedMark] = mine.progress.finished ? 1 : 0;
  }
  const Ballot agreed = castLast(ballot);
  if (agreed.marks[kFailureMark] != 0) throw PeerFailed(agreed.marks[kFailureMark]);
  mine.progress.finished = agreed.marks[kFinishedMark] != 0;
  mine.reason = reasonIn(agreed);
  return mine;
}

void Consensus::closeAfterFailure(int status) {
  if (peers_ == nullptr) return;
  Ballot ballot;
  ballot.marks[kFailureMark] = status;
  try {
    ballot = castLast(ballot);
  } catch (const std::exception&) {
    return;  // The first failure is the one to report.
  }
  if (ballot.marks[kFailureMark] > status) throw PeerFailed(ballot.marks[kFailureMark]);
}

}  // namespace fermata::detail
