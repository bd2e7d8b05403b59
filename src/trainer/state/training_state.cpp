#include "trainer/state/training_state.hpp"

#include <fmt/format.h>

#include "checkpoint/versioned_yaml.hpp"
#include "trainer/data/batching.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {
namespace {

constexpr int kProgressVersion = 3;

void emitOwnPart(YAML::Emitter& out, const TrainingState& state) {
  out << "fermata" << YAML::BeginMap;
  out << "version" << kProgressVersion;
  out << "seed" << state.seed;
  out << "device" << YAML::DoubleQuoted << state.device;
  out << "scheduler" << YAML::Load(formatProgress(state.progress));
  out << "vocabs-xxh3" << YAML::Flow << YAML::BeginSeq;
  for (const std::string& checksum : state.vocabularyChecksums)
    out << YAML::DoubleQuoted << checksum;
  out << YAML::EndSeq;
  out << "text-xxh3" << YAML::DoubleQuoted << state.textChecksum;
  out << "batch-bytes" << state.batchBytes;
  out << "batch-parts" << state.batchParts;
  out << "marian-norm-gradient" << state.marianNormGradient;
  out << "skipped-updates" << state.skippedUpdates;
  out << "tracked-costs" << state.tallies.trackedCosts;
  out << "valid-xxh3" << YAML::DoubleQuoted << state.validationChecksum;
  out << "last-reset" << YAML::DoubleQuoted << state.lastReset;
  emitQuotedMap(out, "order", state.orderOptions);
  emitQuotedMap(out, "files-xxh3", state.fileChecksums);
  out << YAML::EndMap;
}

void parseOwnPart(const YAML::Node& ours, TrainingState& state) {
  state.progress = parseProgress(YAML::Dump(required<YAML::Node>(ours, "scheduler")));
  state.seed = required<std::uint64_t>(ours, "seed");
  state.vocabularyChecksums = required<std::array<std::string, 2>>(ours, "vocabs-xxh3");
  state.orderOptions = required<OptionValues>(ours, "order");
  const auto checksums = required<YAML::Node>(ours, "files-xxh3");
  for (const std::string& file : {kModelFile, kOptimizerFile})
    state.fileChecksums[file] = required<std::string>(checksums, file);
  state.textChecksum = required<std::string>(ours, "text-xxh3");
  if (state.textChecksum.empty()) throw YAML::Exception(ours.Mark(), "'text-xxh3' is empty");
  state.batchBytes = required<std::uint64_t>(ours, "batch-bytes");
  state.batchParts = ours["batch-parts"] ? required<int>(ours, "batch-parts") : 0;
  if (state.batchParts < 0 || state.batchParts > BatchingConfig::kMaxParts)
    throw YAML::Exception(ours.Mark(), "'batch-parts' is out of range");
  state.marianNormGradient = required<bool>(ours, "marian-norm-gradient");
  state.skippedUpdates = ours["skipped-updates"].as<int>(0);
  state.tallies.trackedCosts = ours["tracked-costs"].as<std::uint64_t>(0);
  // A change in this checksum only causes a warning.
  state.validationChecksum = ours["valid-xxh3"].as<std::string>("");
  state.lastReset = required<std::string>(ours, "last-reset");
  state.device = required<std::string>(ours, "device");
}

}  // namespace

void emitQuotedMap(YAML::Emitter& out, const char* key, const FileChecksums& values) {
  out << key << YAML::BeginMap;
  for (const auto& [name, value] : values) out << name << YAML::DoubleQuoted << value;
  out << YAML::EndMap;
}

std::string formatProgressFile(const TrainingState& state, double learningRate,
                               const ValidationConfig& validation) {
  return formatMarianProgress(state, learningRate, validation,
                              [&](YAML::Emitter& out) { emitOwnPart(out, state); });
}

TrainingState readProgressFile(FileSystem& files, const Path& file) try {
  const YAML::Node root = YAML::Load(readFile(files, file));
  const bool fromMarian = !root["fermata"];
  TrainingState state{parseMarianProgress(root, !fromMarian), fromMarian};
  if (fromMarian) return state;
  requireVersion(root["fermata"], kProgressVersion, fmt::format("'{}'", file.string()),
                 /*oldest=*/2);
  parseOwnPart(root["fermata"], state);
  return state;
} catch (const YAML::Exception& error) {
  throw InputError(fmt::format("'{}' is malformed: {}", file.string(), error.msg));
}

}  // namespace fermata::trainer
