// Notices that the training cost has risen far above its long-term average.

#pragma once

#include <cstdint>

#include "trainer/marian/progress_file.hpp"

namespace fermata::trainer {

struct DivergenceConfig {
  std::uint64_t slowWindow = 1000;  ///< The two windows are in updates.
  std::uint64_t fastWindow = 10;
  double tolerance = 5;  ///< It is in standard deviations of the cost within the slow window.
};

/// Adds an update's cost for each label to the running statistics.
void trackCost(const DivergenceConfig& config, double cost, Tallies& tallies);
/// Throws `std::runtime_error` if the `cost` of `update` shows that the run has diverged. So no
/// checkpoint has statistics that are past the limit.
void requireNoDivergence(const DivergenceConfig& config, std::uint64_t update, double cost,
                         Tallies tallies);

}  // namespace fermata::trainer
