#include "trainer/train/fresh_start.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/digest.hpp"
#include "base/save_error.hpp"
#include "checkpoint/versioned_yaml.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/state/set_aside.hpp"
#include "trainer/train/fine_tuning.hpp"
#include "trainer/train/saved_run.hpp"

namespace fermata::trainer {
namespace {

constexpr int kNoReloadVersion = 1;
constexpr const char* kNoReloadFile = "no-reload.yml";

std::string digestOfCommand(const TrainSettings& settings) {
  OptionValues options = optionsOfWholeRun(settings.optionsYaml);
  // A job's paths may name its id, or a folder on its node.
  for (const char* name :
       {"model", "train-sets", "valid-sets", "vocabs", "pretrained-model", "tempdir",
        "valid-translation-output", "valid-script-path", "valid-script-args"}) {
    options.erase(name);
  }
  std::string text;
  for (const auto& [name, value] : options) text += fmt::format("{}: {}\n", name, value);
  return digestOf(text);
}

}  // namespace

void startAfresh(Replica& replica, const TrainingState& state, const Path& initialWeights,
                 const TrainSettings& settings, const Environment& env) {
  replica.model.parameters().initialise(state.seed);
  if (!initialWeights.empty()) loadInitialWeights(replica.model, initialWeights, settings, env);
  replica.optimizer.reset();
  for (const Metric& metric : settings.validation.metrics) {
    const Path best = bestModelPath(settings.model, metric.name);
    if (settings.validation.keepBest && env.files.exists(best)) {
      env.reporter.warn(fmt::format(
          "'{}' is from an earlier run, and the first validation sets it aside", best.string()));
    }
  }
  if (replica.model.config().sharesEmbeddings() &&
      state.vocabularyChecksums[0] != state.vocabularyChecksums[1]) {
    env.reporter.warn("Source and target share their embeddings, but their --vocabs differ");
  }
}

bool refuseToDiscardOwnRun(CheckpointStore& store, const TrainSettings& settings) {
  const auto record =
      readSealed(store.fileSystem(), store.directory() / kNoReloadFile, kNoReloadVersion);
  if (!record || (*record)["options-xxh3"].Scalar() != digestOfCommand(settings)) return false;
  const std::vector<Generation> generations = store.generations();
  // Until the command's first save, the store still holds the run that it was meant to discard.
  if (generations.empty() ||
      generations.front().id <= (*record)["after-generation"].as<std::uint64_t>())
    return false;
  const Progress progress = savedProgress(generations.front()).value_or(Progress{});
  if (progress.finished) return true;
  throw InputError(fmt::format(
      "--no-reload would discard the run that this same command has started, at update {}. To "
      "resume it, leave --no-reload out. To discard it, remove '{}' and run the command again",
      progress.updates, store.directory().string()));
}

void noteFreshStart(CheckpointStore& store, const TrainSettings& settings) {
  const Path file = store.directory() / kNoReloadFile;
  saving([&] {
    if (!settings.startAfresh) return store.fileSystem().remove(file);
    forgetVersions(store.fileSystem(), store.directory());
    const std::vector<Generation> generations = store.generations();
    YAML::Node record;
    record["options-xxh3"] = digestOfCommand(settings);
    record["after-generation"] = generations.empty() ? 0 : generations.front().id;
    writeSealed(store.fileSystem(), file, kNoReloadVersion, record);
  });
}

}  // namespace fermata::trainer
