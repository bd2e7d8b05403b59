#pragma once

#include <string>
#include <string_view>

#include "fermata/checksum.hpp"

namespace fermata::trainer {

/// The `Checksum` of what is already in memory.
inline std::string digestOf(Bytes bytes) {
  Checksum checksum;
  checksum.append(bytes);
  return checksum.hex();
}

inline std::string digestOf(std::string_view text) { return digestOf(bytesOf(text)); }

}  // namespace fermata::trainer
