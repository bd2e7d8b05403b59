#include "fermata/schedule.hpp"

#include <algorithm>
#include <cmath>

namespace fermata {

double LearningRate::at(const Progress& progress) const {
  double rate = base;
  std::uint64_t warm = progress.in(warmup.unit);
  if (warmupCycles && warm > 0 && warmup.count > 0) warm = (warm - 1) % warmup.count + 1;
  if (warm < warmup.count) rate *= static_cast<double>(warm) / static_cast<double>(warmup.count);
  const std::uint64_t start = inverseSqrtStart > 0 ? inverseSqrtStart : inverseSqrt.count;
  if (const std::uint64_t done = progress.in(inverseSqrt.unit);
      inverseSqrt.count > 0 && done > start) {
    rate *= std::sqrt(static_cast<double>(inverseSqrt.count) /
                      static_cast<double>(done - start + inverseSqrt.count));
  }
  return rate;
}

bool Schedule::endsAt(const Progress& progress) const {
  return std::ranges::any_of(endAfter, [&](const Amount& limit) {
    return limit.count > 0 && progress.in(limit.unit) >= limit.count;
  });
}

}  // namespace fermata
