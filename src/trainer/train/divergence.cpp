#include "trainer/train/divergence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace fermata::trainer {

void trackCost(const DivergenceConfig& config, double cost, Tallies& tallies) {
  // The first cost has a rate of 1, so it replaces any older statistics.
  ++tallies.trackedCosts;
  const auto rateOf = [&](std::uint64_t window) {
    return 2 / static_cast<double>(std::min(window, tallies.trackedCosts) + 1);
  };
  const double rate = rateOf(config.slowWindow);
  const double change = cost - tallies.slowAverage;
  tallies.slowAverage += rate * change;
  tallies.slowVariance = (1 - rate) * (tallies.slowVariance + rate * change * change);
  tallies.fastAverage += rateOf(config.fastWindow) * (cost - tallies.fastAverage);
}

void requireNoDivergence(const DivergenceConfig& config, std::uint64_t update, double cost,
                         Tallies tallies) {
  trackCost(config, cost, tallies);
  const double sigma = std::sqrt(tallies.slowVariance);
  const double rise = tallies.fastAverage - tallies.slowAverage;
  if (tallies.trackedCosts < config.slowWindow || sigma == 0 || rise <= config.tolerance * sigma)
    return;
  throw std::runtime_error(fmt::format(
      "the run has diverged at update {}, so nothing more is saved: its recent cost of {:.4f} is "
      "{:.1f} standard deviations above the average of {:.4f}. Try a lower --learn-rate",
      update, tallies.fastAverage, rise / sigma, tallies.slowAverage));
}

}  // namespace fermata::trainer
