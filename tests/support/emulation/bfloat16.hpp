// These functions convert between float and bfloat16 exactly as a GPU does.

#pragma once

#include <bit>
#include <cstdint>

namespace fermata::emulation {

inline float fromBfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

/// Rounds to the nearest bfloat16, with ties to even.
inline std::uint16_t toBfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FFF;  // The input is NaN.
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace fermata::emulation
