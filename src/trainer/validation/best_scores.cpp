#include "trainer/validation/best_scores.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fermata::trainer {

std::string BestScore::record(double score, const Metric& metric) {
  const std::string start =
      fmt::format("{} : {:g} : ", metric.name, std::isnan(score) ? NAN : score);
  if (std::isfinite(score) && (!best || (metric.isCost() ? score < *best : score > *best))) {
    const bool isEnough = !best || std::abs(score - *best) > metric.epsilon;
    best = score;
    if (isEnough) {
      stalled = 0;
      return start + "new best";
    }
  }
  return start + fmt::format("stalled {} times (last best: {:g})", ++stalled, best.value_or(NAN));
}

int stallsOf(const BestScores& bestScores, const ValidationConfig& config) {
  std::vector<int> stalls;
  for (const Metric& metric : config.metrics) {
    const auto found = bestScores.find(metric.name);
    stalls.push_back(found == bestScores.end() ? 0 : found->second.stalled);
  }
  if (stalls.empty()) return 0;
  if (config.endOn == ValidationConfig::EndOn::First) return stalls.front();
  const auto [fewest, most] = std::minmax_element(stalls.begin(), stalls.end());
  return config.endOn == ValidationConfig::EndOn::All ? *fewest : *most;
}

}  // namespace fermata::trainer
