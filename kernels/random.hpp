// This file generates counter-based random numbers, and dropout masks from them. The generator has
// no state: each number is a function of where it is used. So there is nothing to save in a
// checkpoint, and the numbers don't depend on how the work is split.

#pragma once

#include <Random123/philox.h>

#include <cstdint>

#include "kernels/portable.hpp"

namespace fermata::kernels {

/// Keeps the streams of different uses apart.
enum class Purpose : std::uint32_t { Dropout, InitialWeights, SentenceOrder, BatchOrder };

struct RandomStream {
  std::uint64_t seed = 0;
  Purpose purpose = Purpose::Dropout;
  /// Identifies the layer, tensor or window. Only the low 30 bits are used. The alignment lets a
  /// kernel load it together with `time`, in one access.
  alignas(8) std::uint32_t site = 0;
  std::uint32_t time = 0;  ///< The number of the update or epoch.
};

using RandomBlock = philox4x32_ctr_t;

/// Returns the 128 random bits at `index` in `stream`.
FERMATA_ELEMENT RandomBlock randomBlock(const RandomStream& stream, std::uint64_t index) {
  const philox4x32_ctr_t counter{
      {static_cast<std::uint32_t>(index), static_cast<std::uint32_t>(index >> 32),
       (stream.site << 2) | static_cast<std::uint32_t>(stream.purpose), stream.time}};
  const philox4x32_key_t key{
      {static_cast<std::uint32_t>(stream.seed), static_cast<std::uint32_t>(stream.seed >> 32)}};
  return philox4x32(counter, key);
}

/// Returns one word of the block. It uses branches, because indexing would force the block out of a
/// GPU's registers.
FERMATA_ELEMENT std::uint32_t wordOf(const RandomBlock& block, std::uint64_t word) {
  if (word < 2) return word == 0 ? block.v[0] : block.v[1];
  return word == 2 ? block.v[2] : block.v[3];
}

/// Returns element `index` of a stream of numbers that are uniform in (−1, 1).
FERMATA_ELEMENT float randomSigned(const RandomStream& stream, std::uint64_t index) {
  const std::uint32_t bits = wordOf(randomBlock(stream, index / 4), index % 4);
  return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-22F - 1;
}

/// Defines a dropout mask. Each element draws 16 random bits, starting with the low half of a word,
/// so one block serves eight elements.
struct Dropout {
  static constexpr std::uint32_t kLevels = 1U << 16;
  static constexpr int kPerBlock = 8;

  RandomStream stream;
  /// An element is dropped if its draw is below this. 0 turns dropout off.
  std::uint32_t threshold = 0;
  /// The index of the operation's first element within the update's whole batch.
  std::uint64_t firstElement = 0;

  static constexpr std::uint32_t thresholdFor(double rate) {
    return static_cast<std::uint32_t>(rate * kLevels);
  }

  FERMATA_ELEMENT bool active() const { return threshold > 0; }

  /// Returns the factor for an element that is kept.
  FERMATA_ELEMENT float gain() const {
    return static_cast<float>(kLevels) / static_cast<float>(kLevels - threshold);
  }

  /// Returns the factor for an element with this draw. Its mean over all draws is exactly 1.
  FERMATA_ELEMENT float factor(std::uint32_t draw) const {
    const float kept = gain();
    return draw < threshold ? 0.0F : kept;
  }

  /// Returns the same dropout for an operation that starts `elements` elements later.
  FERMATA_ELEMENT Dropout after(std::uint64_t elements) const {
    return {stream, threshold, firstElement + elements};
  }

  /// Returns the factor for the operation's element number `element`.
  FERMATA_ELEMENT float factorAt(std::uint64_t element) const {
    const std::uint64_t number = firstElement + element;
    const RandomBlock block = randomBlock(stream, number / kPerBlock);
    const std::uint32_t word = wordOf(block, number % kPerBlock / 2);
    return factor(number % 2 == 0 ? word % kLevels : word / kLevels);
  }
};

}  // namespace fermata::kernels
