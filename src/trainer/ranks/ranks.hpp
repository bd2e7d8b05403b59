#pragma once

#include "fermata/peers.hpp"
#include "trainer/ranks/mail.hpp"

namespace fermata::trainer {

/// This process's part in what the ranks of a run agree on. Rank 0 decides each vote, and the exit
/// status. A failure or the loss of another rank reaches it as a stop, so it saves.
class Ranks final : public Peers {
 public:
  /// As `Mail`'s.
  Ranks(std::unique_ptr<Transport> transport, StopSource& stop, std::chrono::milliseconds timeout);

  Mail& mail() { return mail_; }
  const Seat& seat() const { return mail_.seat(); }
  bool leads() const { return mail_.leads(); }

  Ballot agree(const Ballot& mine) override;

  /// Throws what has gone wrong elsewhere, if anything has: `InputError` or `Halted`.
  void throwIfTroubled();

  /// The last call of each rank. Gives the leader's status, or nothing if the leader is lost. The
  /// wait for the others is bounded, and the process should exit soon after it.
  std::optional<int> close(int status);

 private:
  Ballot decide(Ballot mine);

  bool takeLeave(bool ofAll);

  Mail mail_;
  std::chrono::milliseconds timeout_;
};

}  // namespace fermata::trainer
