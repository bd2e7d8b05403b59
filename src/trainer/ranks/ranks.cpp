#include "trainer/ranks/ranks.hpp"

#include <algorithm>
#include <utility>

#include "fermata/limits.hpp"

namespace fermata::trainer {

using namespace std::chrono_literals;

Ranks::Ranks(std::unique_ptr<Transport> transport, StopSource& stop,
             std::chrono::milliseconds timeout)
    : mail_(std::move(transport), stop, timeout), timeout_(timeout) {}

void Ranks::throwIfTroubled() {
  const std::optional<Trouble> trouble = mail_.trouble();
  if (trouble && trouble->status == kExitBadInput) throw InputError(trouble->what);
  if (trouble) throw Halted(trouble->what);
}

Ballot Ranks::agree(const Ballot& mine) {
  if (leads()) return decide(mine);
  mail_.post(Mail::kLeader, Topic::Ballot, Packer().value(mine).parcel());
  mail_.await([&] {
    return mail_.has(Mail::kLeader, Topic::Verdict) || mail_.has(Mail::kLeader, Topic::Status) ||
           mail_.hasLostLeader();
  });
  const std::optional<Parcel> verdict = mail_.tryTake(Mail::kLeader, Topic::Verdict);
  if (!verdict) throw Stopped();
  return Unpacker(*verdict).value<Ballot>();
}

/// Until it has sent the verdict, the leader is free to end the run, and waits for nobody then.
Ballot Ranks::decide(Ballot mine) {
  int next = 1;
  mail_.await([&] {
    for (; next < seat().ranks && !mine.ends(); ++next) {
      const std::optional<Parcel> ballot = mail_.tryTake(next, Topic::Ballot);
      if (!ballot) break;
      mine.merge(Unpacker(*ballot).value<Ballot>());
    }
    if (mail_.stop().stopRequested()) mine.end();
    return mine.ends() || next == seat().ranks;
  });
  mail_.postToOthers(Topic::Verdict, Packer().value(mine).parcel());
  return mine;
}

// A launcher kills the other ranks once one has exited, so none may before the leader is done.
std::optional<int> Ranks::close(int status) {
  bool whole = !mail_.trouble().value_or(Trouble{}).lost;
  if (leads()) {
    mail_.postToOthers(Topic::Status, Packer().value(status).value(whole).parcel());
  } else {
    mail_.await([&] { return mail_.has(Mail::kLeader, Topic::Status) || mail_.hasLostLeader(); });
    const std::optional<Parcel> parcel = mail_.tryTake(Mail::kLeader, Topic::Status);
    if (!parcel) return std::nullopt;
    Unpacker word(*parcel);
    status = word.value<int>();
    whole = word.value<bool>();
  }
  if (!takeLeave(whole)) return status;

  // A rank may yet die, and MPI would wait for it for ever.
  StopSource now{StopToken()};
  now.requestStop();
  const ExitGuard guard(now.token(), {.grace = 5s, .status = [status] { return status; }});
  try {
    mail_.close();
  } catch (const std::runtime_error&) {
    // The status is settled, and this changes nothing of what it says.
  }
  return status;
}

/// A farewell is each rank's last letter to each other. Returns whether all have come and gone.
bool Ranks::takeLeave(bool ofAll) {
  mail_.stopWatching();
  if (ofAll) mail_.postToOthers(Topic::Farewell);
  const Mail::Clock::time_point until =
      Mail::Clock::now() + std::min<Mail::Clock::duration>(timeout_, ofAll ? 10s : 1s);
  int awaited = ofAll ? seat().ranks - 1 : 0;
  bool done = false;
  mail_.await([&] {
    for (int rank = 0; rank < seat().ranks; ++rank)
      awaited -= ofAll && mail_.tryTake(rank, Topic::Farewell) ? 1 : 0;
    done = awaited == 0 && !mail_.isSending();
    return done || Mail::Clock::now() >= until;
  });
  return ofAll && done;
}

}  // namespace fermata::trainer
