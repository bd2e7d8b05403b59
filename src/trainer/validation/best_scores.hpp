#pragma once

#include <map>
#include <optional>
#include <string>

#include "trainer/validation/validation_config.hpp"

namespace fermata::trainer {

/// How a metric has fared.
struct BestScore {
  std::optional<double> best;
  int stalled = 0;  ///< The validations since the best.

  /// A score that is not finite is never the best. Returns the end of Marian's log line, such as
  /// "bleu : 31.2 : new best".
  std::string record(double score, const Metric& metric);
};

/// By the metric's name.
using BestScores = std::map<std::string, BestScore>;

/// The stalls that count towards early stopping.
int stallsOf(const BestScores& bestScores, const ValidationConfig& config);

inline bool stopsEarly(const BestScores& bestScores, const ValidationConfig& config) {
  return config.patience > 0 && stallsOf(bestScores, config) >= config.patience;
}

}  // namespace fermata::trainer
