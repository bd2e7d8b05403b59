// Makes the ranks of a run stop at the same update, and exit with the same status.

#pragma once

#include "fermata/communicator.hpp"
#include "fermata/peers.hpp"

namespace fermata {

/// Implements the `Peers` of a `Scheduler` on top of a `Communicator`. Rank 0 decides each vote,
/// and the exit status. The failure or loss of another rank reaches rank 0 as a stop, so rank 0
/// saves.
class RankGroup final : public Communicator, public Peers {
 public:
  using Communicator::Communicator;

  Ballot agree(const Ballot& mine) override;
  /// Throws `Halted` if a rank has failed or is lost.
  Ballot agreeWithAll(const Ballot& mine) override;

  /// Throws the `failure`, if there is one: as `InputError` for bad input, or else as `Halted`.
  void throwIfFailed();

  /// Each rank makes this call last. Returns the leader's status, or nothing if the leader is lost.
  /// It waits for the other ranks for a limited time, and the process should exit soon after it.
  std::optional<int> close(int status);

 private:
  Ballot decide(Ballot mine);
  bool shutDown(bool withAll);
};

}  // namespace fermata
