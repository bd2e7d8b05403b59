#include "trainer/marian/progress_file.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fermata::trainer {
namespace {

/// With this as its best score, Marian counts any score as an improvement.
constexpr double kNoBest = std::numeric_limits<float>::max();

/// Marian reads these, and Fermata has nothing to put in them. They end the file.
constexpr const char* kUnusedKeys = R"(reset: false
eta-factor: 1
warmup-start: 0u
gradient-norm-var: 0
log-gradient-norm-avg: 0
log-gradient-norm-var: 0
seed-batch: ""
seed-corpus: ""
)";

/// Visits each tally with its key, for both writing and reading.
template <class AnyTallies, class Visit>
void forEachTally(AnyTallies& tallies, Visit visit) {
  visit("cost-count", tallies.count);
  visit("cost-sum", tallies.loss);
  visit("disp-updates", tallies.updates);
  visit("disp-samples", tallies.samples);
  visit("disp-words", tallies.labels);
  visit("gradient-norm-avg", tallies.gradientNorm);
  visit("loss-avg-slow", tallies.slowAverage);
  visit("loss-avg-fast", tallies.fastAverage);
  visit("loss-var-slow", tallies.slowVariance);
}

void emitBestScores(YAML::Emitter& out, const BestScores& bestScores,
                    const ValidationConfig& config) {
  out << "stalled" << stallsOf(bestScores, config) << "stalled-max" << stallsOf(bestScores, config);
  out << "validator" << YAML::DoubleQuoted
      << (config.metrics.empty() ? "" : config.metrics[0].name);
  out << "validators" << YAML::BeginMap;
  for (const auto& [name, score] : bestScores) {
    const bool isCost = std::ranges::any_of(
        config.metrics,
        [&, &name = name](const Metric& metric) { return metric.name == name && metric.isCost(); });
    out << name << YAML::BeginMap << "last-best"
        << score.best.value_or(isCost ? kNoBest : -kNoBest);
    out << "stalled" << score.stalled << YAML::EndMap;
  }
  out << YAML::EndMap;
}

BestScores parseBestScores(const YAML::Node& validators) {
  BestScores bestScores;
  for (const auto& entry : validators) {
    BestScore& score = bestScores[entry.first.as<std::string>()];
    score.stalled = entry.second["stalled"].as<int>();
    if (const auto best = entry.second["last-best"].as<double>(); std::abs(best) < kNoBest / 2)
      score.best = best;
  }
  return bestScores;
}

}  // namespace

std::string formatMarianProgress(const MarianProgress& record, double learningRate,
                                 const ValidationConfig& validation,
                                 const std::function<void(YAML::Emitter&)>& emitMore) {
  const Progress& progress = record.progress;
  YAML::Emitter out;
  // With this many digits, a double reads back exactly.
  out.SetDoublePrecision(std::numeric_limits<double>::max_digits10);
  out << YAML::BeginMap;
  out << "epochs" << progress.cursor.epoch + 1;
  out << "batches" << progress.updates;
  out << "batches-epoch" << record.batchesInEpoch;
  out << "samples" << progress.samplesInEpoch;
  out << "labels-total" << progress.labels;
  out << "prev-epochs" << progress.cursor.epoch + 1;
  out << "prev-batches" << progress.updates;
  out << "prev-labels-total" << progress.labels;
  out << "eta" << learningRate;
  forEachTally(record.tallies, [&](const char* key, const auto& value) { out << key << value; });

  emitBestScores(out, record.bestScores, validation);

  emitMore(out);
  out << YAML::EndMap;
  return std::string(out.c_str()) + "\n" + kUnusedKeys;
}

MarianProgress parseMarianProgress(const YAML::Node& root, bool needsTallies) {
  MarianProgress record{
      .progress = {.updates = required<std::uint64_t>(root, "batches"),
                   .labels = required<std::uint64_t>(root, "labels-total"),
                   .samplesInEpoch = required<std::uint64_t>(root, "samples"),
                   .cursor = {std::max(required<std::uint64_t>(root, "epochs"), 1UL) - 1}},
      .batchesInEpoch = required<std::uint64_t>(root, "batches-epoch"),
      .bestScores = parseBestScores(root["validators"])};
  forEachTally(record.tallies, [&]<class Value>(const char* key, Value& value) {
    value = needsTallies ? required<Value>(root, key) : root[key].as<Value>(0);
  });
  return record;
}

}  // namespace fermata::trainer
