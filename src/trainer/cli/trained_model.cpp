#include "trainer/cli/trained_model.hpp"

#include <fmt/format.h>

#include <sstream>

#include "base/text.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/marian/option_lists.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/parallel/precision.hpp"

namespace fermata::trainer {
namespace {

Path fileOfModel(const Options& options) {
  if (options.lastGiven("model", "models") == "model") return options.text("model");
  if (options.list("models", 1, SIZE_MAX).size() > 1)
    throw options.error("models", "takes one model; ensembles are not supported");
  return options.text("models");
}

/// The file's own options win. It also holds some that only describe it, such as a version.
Options withOptionsOf(NpzReader& model, const Path& file, const Options& options) {
  std::vector<GivenOption> described;
  for (const auto& [name, value] : optionValuesOf(readModelDescription(model))) {
    if (options.command().find(name) == nullptr && findMarianOption(name) == nullptr) continue;
    if (name == "version") continue;  // Not our --version.
    GivenOption& option = described.emplace_back(GivenOption{name, {}, file.string()});
    forEachWord(value, [&](std::string_view word) { option.values.emplace_back(word); });
  }
  return options.with(described);
}

}  // namespace

TrainedModel::TrainedModel(const Options& options, const Settings& settings, const StopToken& stop,
                           const Reporter& reporter) {
  const Path file = fileOfModel(options);

  requireReadableFile(file);
  NpzReader weights(FileSystem::posix(), file, stop);
  const Options described = withOptionsOf(weights, file, options);
  described.choice<bool>("type", {{"transformer", true}});
  ModelConfig config = architecture(described);

  vocabularies_.emplace(vocabularyFiles(described), stop);
  config.sourceVocabulary = vocabularies()[0].size();
  config.targetVocabulary = vocabularies()[1].size();

  devices_ = openDevices(settings.device, settings.threads, {}, stop, reporter.log);
  model_.emplace(*devices_.backends[0], config, std::nullopt,
                 choosePrecision(devices_, config, reporter.log));
  readWholeModelFile(weights, model_->parameters());
}

}  // namespace fermata::trainer
