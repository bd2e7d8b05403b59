#include "fermata/errors.hpp"

namespace fermata {

PeerFailed::PeerFailed(int exitStatus)
    : std::runtime_error(exitStatus == kExitSaveFailed    ? "the leading rank's save has failed"
                         : exitStatus == kExitNotMirrored ? "the last checkpoint is not mirrored"
                         : exitStatus == kExitBadInput    ? "another rank has met bad input"
                                                          : "another rank has failed"),
      exitStatus_(exitStatus) {}

int exitStatusFor(const std::exception& error) noexcept {
  if (const auto* peer = dynamic_cast<const PeerFailed*>(&error)) return peer->exitStatus();
  if (dynamic_cast<const InputError*>(&error) != nullptr) return kExitBadInput;
  if (dynamic_cast<const SaveError*>(&error) != nullptr) return kExitSaveFailed;
  if (dynamic_cast<const NotMirrored*>(&error) != nullptr) return kExitNotMirrored;
  if (dynamic_cast<const Stopped*>(&error) != nullptr) return kExitStopped;
  return kExitFailure;
}

}  // namespace fermata
