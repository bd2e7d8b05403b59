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

/// Adds the cost for each label of `update`, which counts from 1, to the running statistics.
void trackCost(const DivergenceConfig& config, std::uint64_t update, double cost, Tallies& tallies);
/// Throws `std::runtime_error` if the statistics before `update` show that the run has diverged.
void requireNoDivergence(const DivergenceConfig& config, std::uint64_t update,
                         const Tallies& tallies);

}  // namespace fermata::trainer
