#pragma once

#include "fermata/peers.hpp"
#include "trainer/ranks/communicator.hpp"

namespace fermata::trainer {

/// This process's part in what the ranks of a run agree on. Rank 0 decides each vote, and the exit
/// status. A failure or the loss of another rank reaches it as a stop, so it saves.
class RankGroup final : public Peers {
 public:
  /// As `Communicator`'s.
  RankGroup(std::unique_ptr<Transport> transport, StopSource& stop,
            std::chrono::milliseconds timeout);

  Communicator& communicator() { return communicator_; }
  const RankInfo& rankInfo() const { return communicator_.rankInfo(); }
  bool leads() const { return communicator_.leads(); }

  Ballot agree(const Ballot& mine) override;

  /// Throws what has gone wrong elsewhere, if anything has: `InputError` or `Halted`.
  void throwIfFailed();

  /// The last call of each rank. Gives the leader's status, or nothing if the leader is lost. The
  /// wait for the others is bounded, and the process should exit soon after it.
  std::optional<int> close(int status);

 private:
  Ballot decide(Ballot mine);

  bool shutDown(bool ofAll);

  Communicator communicator_;
  std::chrono::milliseconds timeout_;
};

}  // namespace fermata::trainer
