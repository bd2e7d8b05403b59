#include "trainer/train/fresh_start.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "trainer/marian/file_names.hpp"
#include "trainer/marian/tensor_files.hpp"
#include "trainer/train/saved_run.hpp"

namespace fermata::trainer {
namespace {

void loadPretrained(Transformer& into, const TrainSettings& settings, const Environment& env) {
  const std::string name = settings.pretrainedModel;
  NpzReader model(env.files, name, env.stop.token());
  const std::vector<std::string> missing = readTensorsPresent(model, into.parameters());
  if (missing.size() == into.parameters().byName().size()) {
    throw InputError(fmt::format("--pretrained-model '{}' has no tensor of this model", name));
  }
  env.reporter.info(fmt::format("Took the weights from '{}'", name));
  for (const std::string& change :
       changesOfArchitecture(optionValuesOf(readModelDescription(model)), into.config())) {
    env.reporter.warn(fmt::format("{} in '{}'", change, name));
  }
  if (!missing.empty()) {
    env.reporter.warn(fmt::format("'{}' lacks these tensors, which start afresh: {}", name,
                                  fmt::join(missing, ", ")));
  }
}

}  // namespace

void startAfresh(Replica& replica, const TrainingState& state, const TrainSettings& settings,
                 const Environment& env) {
  replica.model.parameters().initialise(state.seed);
  if (!settings.pretrainedModel.empty()) loadPretrained(replica.model, settings, env);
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

}  // namespace fermata::trainer
