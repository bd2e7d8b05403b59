#include "trainer/marian/progress_file.hpp"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "trainer/marian/file_names.hpp"
#include "trainer/train/own_yaml.hpp"

namespace fermata::trainer {
namespace {

constexpr int kProgressVersion = 2;

/// With this as its best, Marian takes any score for a better one.
constexpr double kNoBest = std::numeric_limits<float>::max();

/// Marian reads these, and Fermata has nothing to put in them. They end the file.
constexpr const char* kUnusedKeys = R"(reset: false
eta-factor: 1
warmup-start: 0u
loss-avg-slow: 0
loss-avg-fast: 0
loss-var-slow: 0
gradient-norm-var: 0
log-gradient-norm-avg: 0
log-gradient-norm-var: 0
seed-batch: ""
seed-corpus: ""
)";

/// Visits each tally with its key, for both writing and reading.
template <class AnyTallies, class Visit>
void forEachTally(AnyTallies& tallies, Visit visit) {
  visit("cost-sum", tallies.loss);
  visit("disp-updates", tallies.updates);
  visit("disp-samples", tallies.samples);
  visit("disp-words", tallies.labels);
  visit("gradient-norm-avg", tallies.gradientNorm);
}

void emitBestScores(YAML::Emitter& out, const BestScores& bestScores,
                    const ValidationConfig& config) {
  out << "stalled" << stallsOf(bestScores, config) << "stalled-max" << stallsOf(bestScores, config);
  out << "validator" << YAML::DoubleQuoted
      << (config.metrics.empty() ? "" : config.metrics[0].name);
  out << "validators" << YAML::BeginMap;
  for (const auto& [name, score] : bestScores) {
    const bool isCost = std::any_of(
        config.metrics.begin(), config.metrics.end(),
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

template <class Value>
Value required(const YAML::Node& node, const std::string& key) {
  if (!node[key]) throw YAML::Exception(node.Mark(), fmt::format("it lacks the key '{}'", key));
  return node[key].as<Value>();
}

void parseOwnPart(const YAML::Node& ours, TrainingState& record) {
  record.progress = parseProgress(YAML::Dump(required<YAML::Node>(ours, "scheduler")));
  record.seed = required<std::uint64_t>(ours, "seed");
  record.vocabularyChecksums = required<std::array<std::string, 2>>(ours, "vocabs-xxh3");
  record.orderOptions = required<OptionValues>(ours, "order");
  const auto checksums = required<YAML::Node>(ours, "files-xxh3");
  for (const std::string& file : {kModelFile, kOptimizerFile})
    record.fileChecksums[file] = required<std::string>(checksums, file);
  record.textChecksum = required<std::string>(ours, "text-xxh3");
  if (record.textChecksum.empty()) throw YAML::Exception(ours.Mark(), "'text-xxh3' is empty");
  record.batchBytes = required<std::uint64_t>(ours, "batch-bytes");
  record.marianNormGradient = required<bool>(ours, "marian-norm-gradient");
  record.validationChecksum = ours["valid-xxh3"].as<std::string>("");  // It only brings a warning.
  record.lastReset = required<std::string>(ours, "last-reset");
  record.device = required<std::string>(ours, "device");
}

}  // namespace

std::string formatProgressFile(const TrainingState& record, double learningRate,
                               const ValidationConfig& validation) {
  const Progress& progress = record.progress;
  YAML::Emitter out;
  out.SetDoublePrecision(std::numeric_limits<double>::max_digits10);  // Reads back exactly.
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
  out << "cost-count" << record.tallies.labels;
  forEachTally(record.tallies, [&](const char* key, const auto& value) { out << key << value; });

  emitBestScores(out, record.bestScores, validation);

  out << "fermata" << YAML::BeginMap;
  out << "version" << kProgressVersion;
  out << "seed" << record.seed;
  out << "device" << YAML::DoubleQuoted << record.device;
  out << "scheduler" << YAML::Load(formatProgress(progress));
  out << "vocabs-xxh3" << YAML::Flow << YAML::BeginSeq;
  for (const std::string& checksum : record.vocabularyChecksums)
    out << YAML::DoubleQuoted << checksum;
  out << YAML::EndSeq;
  out << "text-xxh3" << YAML::DoubleQuoted << record.textChecksum;
  out << "batch-bytes" << record.batchBytes;
  out << "marian-norm-gradient" << record.marianNormGradient;
  out << "valid-xxh3" << YAML::DoubleQuoted << record.validationChecksum;
  out << "last-reset" << YAML::DoubleQuoted << record.lastReset;
  emitQuotedMap(out, "order", record.orderOptions);
  emitQuotedMap(out, "files-xxh3", record.fileChecksums);
  out << YAML::EndMap << YAML::EndMap;
  return std::string(out.c_str()) + "\n" + kUnusedKeys;
}

TrainingState readProgressFile(FileSystem& files, const Path& file) {
  try {
    const YAML::Node root = YAML::Load(readFile(files, file));
    TrainingState record{
        .progress = {.updates = required<std::uint64_t>(root, "batches"),
                     .labels = required<std::uint64_t>(root, "labels-total"),
                     .samplesInEpoch = required<std::uint64_t>(root, "samples"),
                     .cursor = {std::max(required<std::uint64_t>(root, "epochs"), 1UL) - 1}},
        .batchesInEpoch = required<std::uint64_t>(root, "batches-epoch"),
        .bestScores = parseBestScores(root["validators"]),
        .fromMarian = !root["fermata"]};
    // Older releases of Marian lack some.
    forEachTally(record.tallies, [&]<class Value>(const char* key, Value& value) {
      value = record.fromMarian ? root[key].as<Value>(0) : required<Value>(root, key);
    });
    if (!record.fromMarian) {
      requireVersion(root["fermata"], kProgressVersion, file);
      if (root["fermata"]["version"].as<int>() < kProgressVersion)
        throw YAML::Exception(root.Mark(), "no release has written its format version");
      parseOwnPart(root["fermata"], record);
    }
    return record;
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("'{}' is malformed: {}", file.string(), error.msg));
  }
}

}  // namespace fermata::trainer
