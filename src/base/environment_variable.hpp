// Reads a variable of the process's environment.

#pragma once

#include <cstdlib>
#include <string>

namespace fermata {

/// A variable that isn't set reads as an empty one.
inline std::string environmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace fermata
