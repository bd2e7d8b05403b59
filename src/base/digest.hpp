// Computes the checksum of bytes that are already in memory.

#pragma once

#include <string>
#include <string_view>

#include "fermata/checksum.hpp"

namespace fermata {

inline std::string digestOf(Bytes bytes) {
  Checksum checksum;
  checksum.append(bytes);
  return checksum.hex();
}

inline std::string digestOf(std::string_view text) { return digestOf(bytesOf(text)); }

}  // namespace fermata
