#include "trainer/train/saved_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"

namespace fermata::trainer {
namespace {

/// A run that has saved no count of parts split its batches by the numbers of devices and ranks,
/// and its text for the device ends with them.
std::string describeCounts(const Environment& env) {
  std::string text;
  if (const std::size_t devices = env.devices.backends.size(); devices > 1)
    text += fmt::format(", {} times", devices);
  if (!env.ranks.isAlone()) text += fmt::format(", on {} ranks", env.ranks.rankInfo().ranks);
  return text;
}

}  // namespace

std::vector<std::string> changesOfArchitecture(const OptionValues& described,
                                               const ModelConfig& config) {
  OptionValues now = optionValuesOf(describeModel(config));
  for (const char* name : {"transformer-guided-alignment-layer", "transformer-decoder-ffn-depth"})
    now.erase(name);  // The first changes no weight, and the second has two values for one depth.
  if (const auto width = described.find("transformer-decoder-dim-ffn");
      width != described.end() && config.decoderFeedForwardWidth == 0 &&
      width->second == std::to_string(config.feedForwardWidth))
    now.erase(width->first);
  return changedOptions(described, now);
}

SavedRun::SavedRun(std::optional<Generation> generation, const TrainSettings& settings,
                   const Environment& environment)
    : settings_(&settings),
      env_(&environment),
      generation_(std::move(generation)),
      state_(readProgressFile(environment.files, file(kProgressFile))) {}

Path SavedRun::file(const std::string& name) const {
  if (!generation_) return publishedPath(settings_->model, name);
  // `path` would verify the file now, and `load` does that as it reads.
  return name == kOptimizerFile ? generation_->directory / name : generation_->path(name);
}

InputError SavedRun::mismatch(const std::string& name) const {
  return InputError(fmt::format(
      "'{}' is not from the same save as the files beside it. Copy all of one save, or give the "
      "model as --pretrained-model, with a new --model",
      file(name).string()));
}

SavedRun SavedRun::inPublishedFiles(CheckpointStore& store, Publisher& publisher,
                                    const TrainSettings& settings, const Environment& environment) {
  SavedRun run(std::nullopt, settings, environment);
  run.takenOver_ = publisher.takeOver(store, run.state_.fileChecksums, environment.stop.token());
  for (const auto& [name, checksum] : run.state_.fileChecksums) {
    if (run.takenOver_[name] != checksum) throw run.mismatch(name);
  }
  const std::vector<Generation> generations = store.generations();
  if (generations.empty()) return run;
  publisher.passOver(generations.front(), run.takenOver_);
  environment.reporter.warn(
      fmt::format("'{}' and the files beside it have been replaced as a whole, so the run goes on "
                  "from them. Its next saves drop '{}'",
                  settings.model.string(), generations.front().directory.string()));
  // A backup may have brought its own generation, and then that is the one to fall back on.
  for (const Generation& generation : generations) {
    const auto progress = generation.files.find(kProgressFile);
    if (progress == generation.files.end() ||
        progress->second.checksum != run.takenOver_[kProgressFile])
      continue;
    if (std::optional<Generation> sound = store.goBackTo(generation.id))
      return {std::move(sound), settings, environment};
  }
  return run;
}

bool SavedRun::find(CheckpointStore& store, Publisher& publisher, const TrainSettings& settings,
                    const Environment& environment, const std::function<void(SavedRun)>& use) {
  // This comes first, because files that were copied over ours have also changed the store, through
  // the hard links.
  if (publisher.holdsOtherSave(store, environment.stop.token())) {
    use(inPublishedFiles(store, publisher, settings, environment));
    return true;
  }
  const auto useGeneration = [&](const Generation& found) {
    use(SavedRun(found, settings, environment));
  };
  return store.resume(useGeneration).has_value();
}

OptionValues SavedRun::describedModel() const {
  if (lacksModel()) {
    OptionValues options = optionValuesOf(readFile(env_->files, file(kOptionsFile)));
    options.erase("dim-vocabs");  // It may be 0 there. The vocabularies' checksums cover it.
    return options;
  }
  NpzReader model(env_->files, file(kModelFile), env_->stop.token());
  return optionValuesOf(readModelDescription(model));
}

void SavedRun::requireSameModel(const ModelConfig& config, const Vocabularies& vocabularies) const {
  if (state_.fromMarian) {
    NpzReader model(env_->files, file(kModelFile), env_->stop.token());
    requireVocabulariesOf(model, file(kModelFile), vocabularies);
  }
  std::vector<std::string> changes = changesOfArchitecture(describedModel(), config);
  if (!state_.fromMarian && settings_->seed != 0 && settings_->seed != state_.seed) {
    changes.push_back(fmt::format("--seed is '{}' but was '{}'", settings_->seed, state_.seed));
  }
  if (!state_.fromMarian && vocabularies.checksums() != state_.vocabularyChecksums) {
    changes.emplace_back("--vocabs list other tokens, or give them other ids");
  }
  if (!changes.empty()) {
    throw InputError(fmt::format("cannot resume '{}': {}. Use the saved values, or a new --model{}",
                                 settings_->model.string(), fmt::join(changes, "; "),
                                 settings_->mirror.empty() ? "" : " and a new --mirror"));
  }
}

void SavedRun::logChangesOfOptions() const {
  if (!env_->files.exists(file(kOptionsFile))) return;
  OptionValues before = optionValuesOf(readFile(env_->files, file(kOptionsFile)));
  // An earlier release lacks some options.
  if (!state_.fromMarian) before.merge(optionValuesOf(settings_->defaultsYaml));
  std::erase_if(before, [](const auto& option) { return isOneOff(option.first); });
  OptionValues now = optionValuesOf(settings_->optionsYaml);
  // We list an option that has no default only when it is given. Marian has many more.
  if (!state_.fromMarian) {
    for (const auto& option : before) now.try_emplace(option.first);
    for (const auto& option : now) before.try_emplace(option.first);
  } else {
    // Marian also fills in these two options, and leaves others blank, where Fermata doesn't.
    for (const char* name : {"dim-vocabs", "data-threads"}) before.erase(name);
    std::erase_if(before, [](const auto& option) { return option.second.empty(); });
  }
  now.erase("seed");         // It can't have changed, however it is given.
  now.erase("batch-parts");  // The run keeps its count without it, and `chooseSplit` logs a change.
  for (const std::string& change : changedOptions(before, now)) env_->reporter.info(change);
}

void SavedRun::load(Replica& replica) const {
  const StopToken& stop = env_->stop.token();
  env_->reporter.info(fmt::format(
      "{} at update {} from '{}'", state_.fromMarian ? "Taking over Marian's run" : "Resuming",
      state_.progress.updates, (generation_ ? generation_->directory : settings_->model).string()));
  std::string devices = env_->devices.describe(replica.model.precision());
  if (state_.batchParts == 0) devices += describeCounts(*env_);
  if (!state_.device.empty() && state_.device != devices) {
    env_->reporter.warn(
        fmt::format("The device is '{}' but was '{}', so the run will differ from an undisturbed "
                    "one by rounding",
                    devices, state_.device));
  }
  NpzReader state(env_->files, file(kOptimizerFile), stop);
  // Only Marian's optimizer files need the model beside them.
  NpzReader model(env_->files, file(lacksModel() ? kOptimizerFile : kModelFile), stop);
  if (state_.fromMarian && !belongTogether(state, model, replica.model.parameters()))
    throw mismatch(kModelFile);
  readOptimizerFile(state, model, generation_ ? &*generation_ : nullptr, state_.progress.updates,
                    replica.optimizer);
}

bool SavedRun::holdsTensorsOf(const Replica& replica) const {
  if (!generation_) return false;
  NpzReader state(env_->files, file(kOptimizerFile), env_->stop.token());
  return holdsArraysOf(state, replica.optimizer);
}

}  // namespace fermata::trainer
