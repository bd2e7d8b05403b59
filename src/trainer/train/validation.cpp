#include "trainer/train/validation.hpp"

#include <fmt/format.h>

#include <system_error>

#include "trainer/formats/digest.hpp"
#include "trainer/formats/text.hpp"
#include "trainer/train/file_names.hpp"
#include "trainer/train/model_aside.hpp"

namespace fermata::trainer {
namespace {

/// Writes it with its decoder config.
void keepModel(const Path& model, const Learner& learner, const TrainSettings& settings,
               const Environment& env) {
  try {
    writeModelAside(env.files, settings.model, model, learner, env.stop.token());
    writeIntoPlace(env.files, settings.decoder.yamlFor(model), publishedPath(model, kDecoderFile));
    env.files.syncDirectory(directoryOf(model));
  } catch (const std::system_error& error) {
    throw SaveError(error.what());
  }
}

Path translationsPath(const RunRecord& record, const TrainSettings& settings) {
  const ValidationConfig& config = settings.validation;
  if (config.translationOutput.empty()) {
    return config.script.empty() ? Path() : storePath(settings.model) / "translations.txt";
  }
  std::string path = config.translationOutput;
  for (const auto& [mark, number] : {std::pair{"{E}", record.progress.cursor.epoch + 1},
                                     {"{U}", record.progress.updates},
                                     {"{B}", record.batchesInEpoch},
                                     {"{T}", record.progress.labels}}) {
    path = replaceAll(path, mark, std::to_string(number));
  }
  return path;
}

}  // namespace

void validateRun(const Validator& validator, Learner& learner, RunRecord& record,
                 const TrainSettings& settings, const Environment& environment) {
  const StopToken& stop = environment.stop.token();
  const ValidationConfig& config = settings.validation;
  const Parameters::Substitute average(learner.model.parameters(),
                                       learner.optimizer.weightsToTranslateWith());
  const Validator::Occasion occasion{.model = learner.model,
                                     .weightsChecksum = checksumOfWeights(learner, stop),
                                     .files = environment.files,
                                     .worksheet = storePath(settings.model) / "validation.yml",
                                     .translations = translationsPath(record, settings),
                                     .writeModelForScript = [&] {
                                       keepModel(modelAsidePath(settings.model, "dev"), learner,
                                                 settings, environment);
                                     }};

  validator.validate(occasion, stop, [&](const std::map<std::string, double>& scores) {
    Standings standings = record.standings;
    std::vector<std::string> lines;
    for (const Metric& metric : config.metrics) {
      Standing& standing = standings[metric.name];
      lines.push_back(standing.record(scores.at(metric.name), metric));
      if (config.keepBest && standing.stalled == 0)
        keepModel(bestModelPath(settings.model, metric.name), learner, settings, environment);
    }
    record.standings = standings;
    for (const std::string& line : lines) {
      environment.reporter.info(fmt::format("{}Ep. {} : Up. {} : {}", kScorePrefix,
                                            record.progress.cursor.epoch + 1,
                                            record.progress.updates, line));
    }
  });
}

void resetStandings(RunRecord& record, const ValidationConfig& config,
                    const std::string& validationChecksum, const Reporter& reporter) {
  using enum ValidationConfig::Reset;
  const char* option = config.reset == All ? "--valid-reset-all" : "--valid-reset-stalled";
  const std::string reset =
      config.reset == Nothing ? "" : digestOf(option + record.textChecksum + validationChecksum);
  const bool repeated = std::exchange(record.lastReset, reset) == reset;
  const std::string before = config.files.paths.empty()
                                 ? ""
                                 : std::exchange(record.validationChecksum, validationChecksum);
  if (record.standings.empty()) return;
  if (!before.empty() && before != validationChecksum && config.reset != All) {
    reporter.warn(fmt::format(
        "The text of {} has changed, but new scores are compared with the old best ones. "
        "--valid-reset-all forgets those",
        config.files.describe()));
  }
  if (config.reset == Nothing) return;
  if (repeated) {
    return reporter.info(
        fmt::format("{} has already been obeyed for this data, and is not again", option));
  }
  for (auto& [name, standing] : record.standings) standing.stalled = 0;
  if (config.reset == All) record.standings.clear();
  reporter.info(fmt::format("{}: the counts of stalls{} start again", option,
                            config.reset == All ? " and the best scores" : ""));
}

}  // namespace fermata::trainer
