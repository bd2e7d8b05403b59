#include "trainer/commands/trained_model.hpp"

#include <fmt/format.h>

#include "fermata/limits.hpp"
#include "trainer/commands/options/option_groups.hpp"
#include "trainer/marian/option_lists.hpp"

namespace fermata::trainer {
namespace {

std::vector<float> ensembleWeights(const Options& options, std::size_t models) {
  std::vector<float> weights(models, 1);
  if (!options.has("weights")) return weights;
  for (std::size_t i = 0; i < options.list("weights", models, models).size(); ++i)
    weights[i] = static_cast<float>(options.real("weights", Range::Any, i));
  return weights;
}

/// A GPU's driver takes seconds to start and can't be interrupted, so a stop ends the process.
Devices openDevicesOrExit(const Options& options, const DeviceChoice& choice, const StopToken& stop,
                          const Reporter& reporter) {
  const ExitGuard guard(
      stop, {std::chrono::milliseconds(60), [&] { return stop.reason().exitStatus(); }});
  return openDevices(choice, cpuThreads(options), {}, stop, reporter.log);
}

}  // namespace

std::vector<Path> modelFiles(const Options& options) {
  if (options.lastGiven("model", "models") == "model") return {options.text("model")};
  const Words& files =
      options.list("models", 1, options.command().find("weights") != nullptr ? SIZE_MAX : 1);
  return {files.begin(), files.end()};
}

Options withOptionsOf(NpzReader& model, const Path& file, const Options& options) {
  Words idle;
  Options described = withMarianOptions(
      options, describedOptions(options.command(), readModelDescription(model), file), idle);
  described.choice<bool>("type", {{"transformer", true}});
  return described;
}

TrainedModels::TrainedModels(const Options& options, const StopToken& stop,
                             const Reporter& reporter) {
  Words remarks;
  DeviceChoice choice = deviceChoice(options, remarks);
  choice.sharesGradients = false;
  for (const std::string& remark : remarks) reporter.info(remark);
  const std::vector<Path> files = modelFiles(options);
  const std::vector<float> weights = ensembleWeights(options, files.size());

  std::deque<NpzReader> readers;
  std::vector<ModelConfig> configs;
  for (const Path& file : files) {
    requireReadableFile(file);
    NpzReader& reader = readers.emplace_back(FileSystem::posix(), file, stop);
    const Options described = withOptionsOf(reader, file, options);
    ModelConfig& config = configs.emplace_back(architecture(described));
    if (!vocabularies_) vocabularies_.emplace(vocabularyFiles(described), stop);
    config.sourceVocabulary = vocabularies()[0].size();
    config.targetVocabulary = vocabularies()[1].size();
    requireVocabulariesOf(reader, file, vocabularies());
  }

  devices_ = openDevicesOrExit(options, choice, stop, reporter);
  std::vector<std::vector<Ensemble::Member>> members(devices_.backends.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    const kernels::Type precision = devices_.choosePrecision(configs[i], reporter.log);
    for (std::size_t device = 0; device < members.size(); ++device) {
      Transformer& model =
          models_.emplace_back(*devices_.backends[device], configs[i], std::nullopt, precision);
      readWholeModelFile(readers[i], model.parameters());
      members[device].push_back({&model, weights[i]});
    }
  }
  for (std::vector<Ensemble::Member>& own : members) ensembles_.emplace_back(std::move(own));
}

}  // namespace fermata::trainer
