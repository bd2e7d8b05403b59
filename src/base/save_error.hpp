// Turns a failure of the file system during a save into `SaveError`, and so into exit status 74.

#pragma once

#include <system_error>

#include "fermata/errors.hpp"

namespace fermata {

/// Runs one part of a save, and returns what `action` returns.
template <class Action>
auto saving(const Action& action) {
  try {
    return action();
  } catch (const std::system_error& error) {
    throw SaveError(error.what());
  }
}

}  // namespace fermata
