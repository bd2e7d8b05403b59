#include "trainer/train/fine_tuning.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/save_error.hpp"
#include "fermata/checksum.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/state/set_aside.hpp"
#include "trainer/train/saved_run.hpp"

namespace fermata::trainer {

void requireFilesToFineTune(const Path& weights, const TrainSettings& settings) {
  requireReadableFile(weights);
  for (const Path& vocabulary : settings.vocabularies.paths) {
    if (std::error_code ignored; std::filesystem::exists(vocabulary, ignored)) continue;
    throw InputError(
        fmt::format("the vocabulary '{}' doesn't exist. Give the one that '{}' was trained with",
                    vocabulary.string(), weights.string()));
  }
}

void loadInitialWeights(Transformer& into, const Path& weights, const TrainSettings& settings,
                        const Environment& env) {
  const std::string name = weights;
  NpzReader model(env.files, name, env.stop.token());
  const std::vector<std::string> changes =
      changesOfArchitecture(optionValuesOf(readModelDescription(model)), into.config());
  if (weights != settings.pretrainedModel) {
    if (!changes.empty()) {
      throw InputError(
          fmt::format("cannot train on '{}': {}. Leave those options out, or give a new --model",
                      name, fmt::join(changes, "; ")));
    }
    readWholeModelFile(model, into.parameters());
    return env.reporter.info(fmt::format(
        "'{}' has no checkpoint beside it, so a new run starts from its weights{}", name,
        settings.pretrainedModel.empty() ? "" : ", and not from --pretrained-model"));
  }

  const std::vector<std::string> missing = readTensorsPresent(model, into.parameters());
  if (missing.size() == into.parameters().byName().size())
    throw InputError(fmt::format("--pretrained-model '{}' has no tensor of this model", name));
  if (std::ranges::count(missing, "Wemb") > 0 && model.has("encoder_Wemb")) {
    throw InputError(fmt::format(
        "--pretrained-model '{}' has embeddings for each side, and tying them would discard them. "
        "Give --tied-embeddings-all false and --tied-embeddings-src false",
        name));
  }
  if (model.has("decoder_ff_logit_out_Wt") && (into.config().tieAll || into.config().tieOutput)) {
    throw InputError(fmt::format(
        "--pretrained-model '{}' has an output layer of its own, and tying it would discard it. "
        "Give --tied-embeddings-all false and --tied-embeddings false",
        name));
  }
  env.reporter.info(fmt::format("Took the weights from '{}'", name));
  for (const std::string& change : changes)
    env.reporter.warn(fmt::format("{} in '{}'", change, name));
  if (!missing.empty()) {
    env.reporter.warn(fmt::format("'{}' lacks these tensors, which start afresh: {}", name,
                                  fmt::join(missing, ", ")));
  }
}

void keepLoneModel(const TrainSettings& settings, const Environment& env) {
  const StopToken& stop = env.stop.token();
  const Path copy = exportedModelPath(settings.model, "initial");
  saving([&] {
    setAsideUnlessSame(env.files, copy, checksumOfFile(env.files, settings.model, stop),
                       env.reporter.log);
    copyIntoPlace(env.files, settings.model, copy, stop);
    env.files.syncDirectory(directoryOf(copy));
  });
  env.reporter.info(fmt::format("Those weights are kept as '{}'", copy.string()));
}

}  // namespace fermata::trainer
