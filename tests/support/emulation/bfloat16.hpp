#pragma once

#include <bit>
#include <cstdint>

// Conversions as a card does them.
namespace fermata::emulation {

inline float fromBfloat16(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

/// To the nearest, and of two as near, to the even one.
inline std::uint16_t toBfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FFF;  // Not a number.
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

}  // namespace fermata::emulation
