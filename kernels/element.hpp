// This file holds the maths on single elements that all back ends share. It avoids branches and
// calls, so that loops over it vectorise.

#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/operations.hpp"
#include "kernels/portable.hpp"

namespace fermata::kernels {

/// Returns eˣ to about one part in 10⁷. The result is 0 below −87, constant above 88, and NaN for
/// NaN.
FERMATA_ELEMENT float exponential(float x) {
  const float clamped = x > 88.0F ? 88.0F : x;
  // Write x = n ln 2 + r, with |r| ≤ ln 2 / 2. Adding 1.5 × 2²³ rounds to a whole number, and
  // leaves it in the low bits. ln 2 is split so that the first product is exact.
  const float shifted = clamped * 1.44269504F + 0x1.8p23F;
  const float n = shifted - 0x1.8p23F;
  const float r = clamped - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F;
  // Compute eʳ by its Taylor series, in two halves that the processor can overlap.
  const float r2 = r * r;
  const float low = 1.0F / 2 + r * (1.0F / 6);
  const float high = (1.0F / 24 + r * (1.0F / 120)) + r2 * (1.0F / 720 + r * (1.0F / 5040));
  const float series = 1 + (r + r2 * (low + r2 * high));
  const auto twoToTheN = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
  return x < -87.0F ? 0.0F : series * twoToTheN;
}

/// Returns a sort key that orders words by logit, and equal logits by id. Keys are unique and never
/// 0. A NaN gets a key too, so a search with a diverged model still picks real words.
FERMATA_ELEMENT std::uint64_t rankOf(float logit, std::int32_t word) {
  const auto bits = std::bit_cast<std::uint32_t>(logit);
  const std::uint32_t rising = (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
  return (std::uint64_t{rising} << 32) | ~static_cast<std::uint32_t>(word);
}
FERMATA_ELEMENT std::int32_t wordOfRank(std::uint64_t rank) {
  return static_cast<std::int32_t>(~rank);
}

FERMATA_ELEMENT float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

FERMATA_ELEMENT float relu(float x) { return x < 0 ? 0.0F : x; }
FERMATA_ELEMENT float reluSlope(float x) { return x > 0 ? 1.0F : 0.0F; }

FERMATA_ELEMENT float swish(float x) { return x * sigmoid(x); }
FERMATA_ELEMENT float swishSlope(float x) {
  const float gate = sigmoid(x);
  return gate * (1 + x * (1 - gate));
}

/// Updates both moments, and returns the amount to subtract from the weight.
FERMATA_ELEMENT float adamStep(const AdamFactors& f, float gradient, float& moment1,
                               float& moment2) {
  const float g = gradient * f.gradientScale;
  moment1 = f.beta1 * moment1 + (1 - f.beta1) * g;
  moment2 = f.beta2 * moment2 + (1 - f.beta2) * (g * g);
  return f.learningRate / f.correction1 * moment1 /
         (std::sqrt(moment2 * (1 / f.correction2)) + f.epsilon);
}

FERMATA_ELEMENT float sgdStep(const AdamFactors& f, float gradient) {
  return f.learningRate * (gradient * f.gradientScale);
}

/// Rounds a weight as `Quantize` does, given the largest magnitude in its tensor.
FERMATA_ELEMENT float quantized(float weight, float largest, float levels) {
  if (largest < 1e-30F) return weight;  // The scale would overflow.
  const float scale = levels / largest;
  return std::round(weight * scale) / scale;
}

/// Returns the Gumbel noise that belongs to these random bits.
FERMATA_ELEMENT float gumbel(std::uint32_t bits) {
  // The rare large values decide a sample, so they get the full precision of a number near 0.
  const float uniform = (static_cast<float>(bits) + 0.5F) * 0x1.fffffep-33F;
  return -std::log(-std::log1p(-uniform));
}

FERMATA_ELEMENT float movedAverage(const AdamFactors& f, float average, float weight) {
  return average + f.averaging * (weight - average);
}

}  // namespace fermata::kernels
