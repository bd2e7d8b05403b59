#include "fermata/errors.hpp"

namespace fermata {

int exitStatusFor(const std::exception& error) noexcept {
  if (dynamic_cast<const InputError*>(&error) != nullptr) return kExitBadInput;
  if (dynamic_cast<const SaveError*>(&error) != nullptr) return kExitSaveFailed;
  if (dynamic_cast<const Stopped*>(&error) != nullptr) return kExitStopped;
  return kExitFailure;
}

}  // namespace fermata
