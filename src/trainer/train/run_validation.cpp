#include "trainer/train/run_validation.hpp"

#include <fmt/format.h>

#include <cmath>

#include "base/digest.hpp"
#include "base/save_error.hpp"
#include "base/text.hpp"
#include "trainer/marian/file_names.hpp"
#include "trainer/state/model_export.hpp"
#include "trainer/state/set_aside.hpp"

namespace fermata::trainer {
namespace {

/// Writes a model file and its decoder config. It fills in the checksum of `version` itself.
void keepModel(NextVersion version, const Replica& replica, const TrainSettings& settings,
               const Environment& env) {
  const Path model = version.file;
  const StopToken& stop = env.stop.token();
  saving([&] {
    exportModel(env.files, settings.model, model, modelToExport(replica), settings.store.lanes,
                stop, [&](const std::string& checksum) {
                  version.checksum = checksum;
                  setAsideUnlessOurs(env.files, settings.model, settings.storeFolder, version, stop,
                                     env.reporter.log);
                });
    const std::string config = settings.decoder.yamlFor(model);
    const Path file = publishedPath(model, kDecoderFile);
    setAsideUnlessOurs(env.files, settings.model, settings.storeFolder,
                       {file, digestOf(config), 0, version.presumedOurs}, stop, env.reporter.log);
    writeIntoPlace(env.files, config, file);
    env.files.syncDirectory(directoryOf(model));
  });
}

Path translationsPath(const TrainingState& state, const TrainSettings& settings) {
  const ValidationConfig& config = settings.validation;
  if (config.translationOutput.empty()) {
    return config.script.empty() ? Path() : settings.storeFolder / "translations.txt";
  }
  std::string path = config.translationOutput;
  for (const auto& [mark, number] : {std::pair{"{E}", state.progress.cursor.epoch + 1},
                                     {"{U}", state.progress.updates},
                                     {"{B}", state.batchesInEpoch},
                                     {"{T}", state.progress.labels}}) {
    path = replaceAll(path, mark, std::to_string(number));
  }
  return path;
}

Halted lackOfScore(const ValidationConfig& config) {
  return Halted(fmt::format(
      "--valid-script-path '{}' gives no score, so the run is not finished. Make it print a "
      "number first, and run the same command",
      config.script.front()));
}

/// An early model may give a script nothing to score, so a missing score counts as a stall. But a
/// run must not finish because of such stalls, or without any score at all.
void requireScoresToEndOn(const std::map<std::string, double>& scores, const BestScores& bestScores,
                          const Progress& progress, const TrainSettings& settings) {
  const ValidationConfig& config = settings.validation;
  const bool early = stopsEarly(bestScores, config);
  if (!early && !settings.schedule.endsAt(progress)) return;
  requireScriptToHaveScored(bestScores, config);
  for (const Metric& metric : config.metrics) {
    if (early && metric.runsScript() && std::isnan(scores.at(metric.name)))
      throw lackOfScore(config);
  }
}

}  // namespace

void validateRun(const Validator& validator, Replica& replica, TrainingState& state,
                 const TrainSettings& settings, const Environment& environment) {
  const StopToken& stop = environment.stop.token();
  const ValidationConfig& config = settings.validation;
  const Parameters::Substitute average(replica.model.parameters(),
                                       replica.optimizer.weightsToTranslateWith());
  const bool hasValidated = !state.bestScores.empty();
  const auto writeModelForScript = [&] {
    keepModel({.file = exportedModelPath(settings.model, "dev"), .presumedOurs = hasValidated},
              replica, settings, environment);
  };
  const auto beforeWritingTranslations = [&](const Path& file, std::string_view content) {
    if (config.translationOutput.empty()) return;  // They are in the store then.
    setAsideUnlessOurs(environment.files, settings.model, settings.storeFolder,
                       {file, digestOf(content), 0, hasValidated}, stop, environment.reporter.log);
  };
  const Validator::Inputs inputs{.model = replica.model,
                                 .weightsChecksum = checksumOfWeights(replica, stop),
                                 .files = environment.files,
                                 .progressFile = settings.storeFolder / "validation.yml",
                                 .translations = translationsPath(state, settings),
                                 .writeModelForScript = writeModelForScript,
                                 .beforeWritingTranslations = beforeWritingTranslations};

  validator.validate(inputs, stop, [&](const std::map<std::string, double>& scores) {
    BestScores bestScores = state.bestScores;
    std::vector<std::string> lines;
    lines.reserve(config.metrics.size());
    for (const Metric& metric : config.metrics) {
      lines.push_back(bestScores[metric.name].record(scores.at(metric.name), metric));
    }
    requireScoresToEndOn(scores, bestScores, state.progress, settings);
    for (const Metric& metric : config.metrics) {
      const auto before = state.bestScores.find(metric.name);
      const BestScore earlier = before != state.bestScores.end() ? before->second : BestScore{};
      if (!config.keepBest || bestScores[metric.name].best == earlier.best) continue;
      keepModel({.file = bestModelPath(settings.model, metric.name),
                 .update = state.progress.updates,
                 .presumedOurs = state.bestScores.contains(metric.name)},
                replica, settings, environment);
    }
    state.bestScores = bestScores;
    for (const std::string& line : lines) {
      environment.reporter.info(fmt::format("{}Ep. {} : Up. {} : {}", kScorePrefix,
                                            state.progress.cursor.epoch + 1, state.progress.updates,
                                            line));
    }
  });
}

void requireScriptToHaveScored(const BestScores& bestScores, const ValidationConfig& config) {
  for (const Metric& metric : config.metrics) {
    if (metric.runsScript() && bestScores.contains(metric.name) && !bestScores.at(metric.name).best)
      throw lackOfScore(config);
  }
}

void resetBestScores(TrainingState& state, const ValidationConfig& config,
                     const std::string& validationChecksum, bool isNextStream,
                     const Reporter& reporter) {
  using enum ValidationConfig::Reset;
  const char* option = config.reset == All ? "--valid-reset-all" : "--valid-reset-stalled";
  const std::string reset =
      config.reset == Nothing ? "" : digestOf(option + state.textChecksum + validationChecksum);
  const bool repeated = std::exchange(state.lastReset, reset) == reset && !isNextStream;
  const std::string before =
      config.files.paths.empty() ? "" : std::exchange(state.validationChecksum, validationChecksum);
  if (state.bestScores.empty()) return;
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
  for (auto& [name, score] : state.bestScores) score.stalled = 0;
  if (config.reset == All) state.bestScores.clear();
  reporter.info(fmt::format("{}: the counts of stalls{} start again", option,
                            config.reset == All ? " and the best scores" : ""));
}

}  // namespace fermata::trainer
