#include "trainer/train/no_reload.hpp"

#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/save_error.hpp"
#include "checkpoint/versioned_yaml.hpp"
#include "fermata/scheduler.hpp"
#include "trainer/state/set_aside.hpp"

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

bool refuseToDiscardOwnRun(CheckpointStore& store, const TrainSettings& settings) {
  const auto note =
      readSealed(store.fileSystem(), store.directory() / kNoReloadFile, kNoReloadVersion);
  if (!note || (*note)["options-xxh3"].Scalar() != digestOfCommand(settings)) return false;
  const std::vector<Generation> generations = store.generations();
  // Until its first save, what the store holds is still the run that it was to discard.
  if (generations.empty() ||
      generations.front().id <= (*note)["after-generation"].as<std::uint64_t>())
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
    forgetVersions(store.fileSystem(), settings.model);
    const std::vector<Generation> generations = store.generations();
    YAML::Node note;
    note["options-xxh3"] = digestOfCommand(settings);
    note["after-generation"] = generations.empty() ? 0 : generations.front().id;
    writeSealed(store.fileSystem(), file, kNoReloadVersion, note);
  });
}

}  // namespace fermata::trainer
