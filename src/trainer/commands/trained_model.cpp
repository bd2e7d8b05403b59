#include "trainer/commands/trained_model.hpp"

#include "base/text.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/marian/option_lists.hpp"
#include "trainer/marian/tensor_files.hpp"

namespace fermata::trainer {
namespace {

Path fileOfModel(const Options& options) {
  if (options.lastGiven("model", "models") == "model") return options.text("model");
  if (options.list("models", 1, SIZE_MAX).size() > 1)
    throw options.error("models", "takes one model; ensembles are not supported");
  return options.text("models");
}

/// The options in the model's file override the given ones. The file also has entries that are not
/// options, such as a version.
Options withOptionsOf(NpzReader& model, const Path& file, const Options& options) {
  GivenOptions described;
  for (const auto& [name, value] : optionValuesOf(readModelDescription(model))) {
    if (options.command().find(name) == nullptr && findMarianOption(name) == nullptr) continue;
    if (name == "version") continue;  // This key is not the option --version.
    described.push_back({name, splitWords(value), file.string()});
  }
  Words idle;
  return withMarianOptions(options, described, idle);
}

}  // namespace

TrainedModel::TrainedModel(const Options& options, const StopToken& stop,
                           const Reporter& reporter) {
  Words remarks;
  const DeviceChoice choice = deviceChoice(options, remarks);
  for (const std::string& remark : remarks) reporter.info(remark);

  const Path file = fileOfModel(options);

  requireReadableFile(file);
  NpzReader weights(FileSystem::posix(), file, stop);
  const Options described = withOptionsOf(weights, file, options);
  described.choice<bool>("type", {{"transformer", true}});
  ModelConfig config = architecture(described);

  vocabularies_.emplace(vocabularyFiles(described), stop);
  config.sourceVocabulary = vocabularies()[0].size();
  config.targetVocabulary = vocabularies()[1].size();

  devices_ = openDevices(choice, cpuThreads(options), {}, stop, reporter.log);
  model_.emplace(*devices_.backends[0], config, std::nullopt,
                 devices_.choosePrecision(config, reporter.log));
  readWholeModelFile(weights, model_->parameters());
}

}  // namespace fermata::trainer
