#include "fermata/rank_group.hpp"

#include <algorithm>

#include "fermata/limits.hpp"

namespace fermata {

using namespace std::chrono_literals;

void RankGroup::throwIfFailed() {
  const std::optional<RankFailure> first = failure();
  if (first && first->status == kExitBadInput) throw InputError(first->what);
  if (first) throw Halted(first->what);
}

Ballot RankGroup::agree(const Ballot& mine) {
  if (leads()) return decide(mine);
  send(kLeader, Tag::Ballot, MessageWriter().value(mine).buffer());
  await([&] { return has(kLeader, Tag::Verdict) || has(kLeader, Tag::Status) || hasLostLeader(); });
  const std::optional<MessageBuffer> verdict = tryReceive(kLeader, Tag::Verdict);
  if (!verdict) throw Stopped();
  return MessageReader(*verdict).value<Ballot>();
}

Ballot RankGroup::agreeWithAll(const Ballot& mine) {
  const auto ballotOf = [&](int rank, Tag tag) {
    await([&] { return has(rank, tag) || has(rank, Tag::Status) || failure(); });
    if (const auto ballot = tryReceive(rank, tag)) return MessageReader(*ballot).value<Ballot>();
    throw Halted(failure().value_or(RankFailure{.what = "the leading rank has left"}).what);
  };
  if (!leads()) {
    send(kLeader, Tag::Ballot, MessageWriter().value(mine).buffer());
    return ballotOf(kLeader, Tag::Verdict);
  }
  Ballot all = mine;
  for (int rank = 1; rank < rankInfo().ranks; ++rank) all.merge(ballotOf(rank, Tag::Ballot));
  sendToOthers(Tag::Verdict, MessageWriter().value(all).buffer());
  return all;
}

/// Until it has sent the verdict, the leader may end the run, and it then waits for no ballots.
Ballot RankGroup::decide(Ballot mine) {
  int next = 1;
  await([&] {
    for (; next < rankInfo().ranks && !mine.ends(); ++next) {
      const std::optional<MessageBuffer> ballot = tryReceive(next, Tag::Ballot);
      if (!ballot) break;
      mine.merge(MessageReader(*ballot).value<Ballot>());
    }
    if (stop().stopRequested()) mine.end();
    return mine.ends() || next == rankInfo().ranks;
  });
  sendToOthers(Tag::Verdict, MessageWriter().value(mine).buffer());
  return mine;
}

// A launcher kills the other ranks once one has exited, so no rank may exit before the leader is
// done.
std::optional<int> RankGroup::close(int status) {
  if (isAlone()) return status;
  bool whole = !failure().value_or(RankFailure{}).lost;
  if (leads()) {
    sendToOthers(Tag::Status, MessageWriter().value(status).value(whole).buffer());
  } else {
    await([&] { return has(kLeader, Tag::Status) || hasLostLeader(); });
    const std::optional<MessageBuffer> buffer = tryReceive(kLeader, Tag::Status);
    if (!buffer) return std::nullopt;
    MessageReader message(*buffer);
    status = message.value<int>();
    whole = message.value<bool>();
  }
  if (!shutDown(whole)) return status;

  // A rank may still die, and MPI would then wait for it for ever.
  StopSource now{StopToken()};
  now.requestStop();
  const ExitGuard guard(now.token(), {.grace = 5s, .status = [status] { return status; }});
  try {
    closeTransport();
  } catch (const std::runtime_error&) {
    // The status is already decided, and this failure doesn't change it.
  }
  return status;
}

/// Each rank's last message to each other rank is a `Shutdown`. Returns whether all of those have
/// been sent and received.
bool RankGroup::shutDown(bool withAll) {
  stopWatching();
  if (withAll) sendToOthers(Tag::Shutdown);
  const Clock::time_point until =
      Clock::now() + std::min<Clock::duration>(timeout(), withAll ? 10s : 1s);
  int awaited = withAll ? rankInfo().ranks - 1 : 0;
  bool done = false;
  await([&] {
    for (int rank = 0; rank < rankInfo().ranks; ++rank)
      awaited -= withAll && tryReceive(rank, Tag::Shutdown) ? 1 : 0;
    done = awaited == 0 && !isSending();
    return done || Clock::now() >= until;
  });
  return withAll && done;
}

}  // namespace fermata
