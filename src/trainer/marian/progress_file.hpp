// Reads and writes Marian's keys in MODEL.progress.yml. Fermata's own are in
// state/training_state.hpp.

#pragma once

#include <yaml-cpp/yaml.h>
#include <functional>

#include "fermata/schedule.hpp"
#include "trainer/validation/best_scores.hpp"

namespace fermata::trainer {

/// The sums that the lines of the log are made from. They are saved, so that a resumed run logs the
/// same costs.
struct Tallies {
  // These five are sums since the last line.
  double loss = 0;
  std::uint64_t updates = 0;
  std::uint64_t samples = 0;
  std::uint64_t labels = 0;
  /// What `loss` is divided by: the labels, and the weighted links of guided alignment.
  double count = 0;

  double gradientNorm = 0;  ///< A running average of the norm for each label.
  // Only --throw-on-divergence keeps these running statistics of the cost for each label.
  double slowAverage = 0;
  double fastAverage = 0;
  double slowVariance = 0;
  std::uint64_t trackedCosts = 0;  ///< How many costs those have taken in. Marian lacks this key.
};

struct MarianProgress {
  Progress progress;
  std::uint64_t batchesInEpoch = 0;
  Tallies tallies;
  BestScores bestScores;
};

/// Returns the whole file. `emitMore` adds keys that Marian will ignore.
std::string formatMarianProgress(const MarianProgress& record, double learningRate,
                                 const ValidationConfig& validation,
                                 const std::function<void(YAML::Emitter&)>& emitMore);

/// Older releases of Marian lack some tallies, which are then 0. Throws `YAML::Exception`.
MarianProgress parseMarianProgress(const YAML::Node& root, bool needsTallies);

/// Reads a key's value. If the key is missing, the `YAML::Exception` names it.
template <class Value>
Value required(const YAML::Node& node, const std::string& key) {
  if (!node[key]) throw YAML::Exception(node.Mark(), "it lacks the key '" + key + "'");
  return node[key].as<Value>();
}

}  // namespace fermata::trainer
