#include "trainer/ranks/rank_group.hpp"

#include <algorithm>
#include <utility>

#include "fermata/limits.hpp"

namespace fermata::trainer {

using namespace std::chrono_literals;

RankGroup::RankGroup(std::unique_ptr<Transport> transport, StopSource& stop,
                     std::chrono::milliseconds timeout)
    : communicator_(std::move(transport), stop, timeout), timeout_(timeout) {}

void RankGroup::throwIfFailed() {
  const std::optional<RankFailure> failure = communicator_.failure();
  if (failure && failure->status == kExitBadInput) throw InputError(failure->what);
  if (failure) throw Halted(failure->what);
}

Ballot RankGroup::agree(const Ballot& mine) {
  if (leads()) return decide(mine);
  communicator_.post(Communicator::kLeader, Tag::Ballot, MessageWriter().value(mine).buffer());
  communicator_.await([&] {
    return communicator_.has(Communicator::kLeader, Tag::Verdict) ||
           communicator_.has(Communicator::kLeader, Tag::Status) || communicator_.hasLostLeader();
  });
  const std::optional<MessageBuffer> verdict =
      communicator_.tryReceive(Communicator::kLeader, Tag::Verdict);
  if (!verdict) throw Stopped();
  return MessageReader(*verdict).value<Ballot>();
}

/// Until it has sent the verdict, the leader is free to end the run, and waits for nobody then.
Ballot RankGroup::decide(Ballot mine) {
  int next = 1;
  communicator_.await([&] {
    for (; next < rankInfo().ranks && !mine.ends(); ++next) {
      const std::optional<MessageBuffer> ballot = communicator_.tryReceive(next, Tag::Ballot);
      if (!ballot) break;
      mine.merge(MessageReader(*ballot).value<Ballot>());
    }
    if (communicator_.stop().stopRequested()) mine.end();
    return mine.ends() || next == rankInfo().ranks;
  });
  communicator_.sendToOthers(Tag::Verdict, MessageWriter().value(mine).buffer());
  return mine;
}

// A launcher kills the other ranks once one has exited, so none may before the leader is done.
std::optional<int> RankGroup::close(int status) {
  bool whole = !communicator_.failure().value_or(RankFailure{}).lost;
  if (leads()) {
    communicator_.sendToOthers(Tag::Status, MessageWriter().value(status).value(whole).buffer());
  } else {
    communicator_.await([&] {
      return communicator_.has(Communicator::kLeader, Tag::Status) || communicator_.hasLostLeader();
    });
    const std::optional<MessageBuffer> buffer =
        communicator_.tryReceive(Communicator::kLeader, Tag::Status);
    if (!buffer) return std::nullopt;
    MessageReader word(*buffer);
    status = word.value<int>();
    whole = word.value<bool>();
  }
  if (!shutDown(whole)) return status;

  // A rank may yet die, and MPI would wait for it for ever.
  StopSource now{StopToken()};
  now.requestStop();
  const ExitGuard guard(now.token(), {.grace = 5s, .status = [status] { return status; }});
  try {
    communicator_.close();
  } catch (const std::runtime_error&) {
    // The status is settled, and this changes nothing of what it says.
  }
  return status;
}

/// A farewell is each rank's last letter to each other. Returns whether all have come and gone.
bool RankGroup::shutDown(bool ofAll) {
  communicator_.stopWatching();
  if (ofAll) communicator_.sendToOthers(Tag::Shutdown);
  const Communicator::Clock::time_point until =
      Communicator::Clock::now() +
      std::min<Communicator::Clock::duration>(timeout_, ofAll ? 10s : 1s);
  int awaited = ofAll ? rankInfo().ranks - 1 : 0;
  bool done = false;
  communicator_.await([&] {
    for (int rank = 0; rank < rankInfo().ranks; ++rank)
      awaited -= ofAll && communicator_.tryReceive(rank, Tag::Shutdown) ? 1 : 0;
    done = awaited == 0 && !communicator_.isSending();
    return done || Communicator::Clock::now() >= until;
  });
  return ofAll && done;
}

}  // namespace fermata::trainer
