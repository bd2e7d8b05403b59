// Tracks the best score of each metric, and decides when a run stops early.

#pragma once

#include <map>
#include <optional>
#include <string>

#include "trainer/validation/validation_config.hpp"

namespace fermata::trainer {

/// The best score of one metric so far.
struct BestScore {
  std::optional<double> best;
  int stalled = 0;  ///< The number of validations since the score has last gained enough.

  /// Records a new score. One that is not finite is never the best. Returns the end of Marian's log
  /// line, such as "bleu : 31.2 : new best".
  std::string record(double score, const Metric& metric);
};

/// Maps each metric's name to its best score.
using BestScores = std::map<std::string, BestScore>;

/// Returns the number of stalls that count towards early stopping.
int stallsOf(const BestScores& bestScores, const ValidationConfig& config);

inline bool stopsEarly(const BestScores& bestScores, const ValidationConfig& config) {
  return config.patience > 0 && stallsOf(bestScores, config) >= config.patience;
}

}  // namespace fermata::trainer
