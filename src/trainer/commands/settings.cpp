#include "trainer/commands/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include "base/paths.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {
namespace {

std::string describeEnd(const TrainSettings& train) {
  std::vector<std::string> limits;
  for (const Amount& limit : train.schedule.endAfter) {
    const char* unit = limit.unit == Unit::Updates  ? "update"
                       : limit.unit == Unit::Epochs ? "epoch"
                                                    : "target label";
    const bool neverComes = limit.unit == Unit::Epochs && train.corpus.files.isStream();
    if (limit.count > 0 && !neverComes) limits.push_back(fmt::format("{} {}", unit, limit.count));
  }
  if (!train.validation.metrics.empty() && train.validation.patience > 0) {
    limits.push_back(fmt::format("{} validations without a new best", train.validation.patience));
  }
  if (train.corpus.files.isStream())
    limits.emplace_back("the end of its input, which is read once and has no epochs");
  if (limits.empty()) return "There is no --after, so only a stop ends the run";
  return fmt::format("The run ends after {}{}", fmt::join(limits, " or "),
                     limits.size() > 1 ? ", whichever comes first" : "");
}

/// Returns the options as they are to be saved. Other commands look for the store by them, from any
/// working directory.
Options spelledOut(Options options) {
  if (options.flag("no-shuffle"))
    options = options.with({{"shuffle", {"none"}}, {"no-shuffle", {"false"}}});
  if (options.has("checkpoint-dir") && !options.text("checkpoint-dir").empty())
    options = options.with(
        {{"checkpoint-dir", {(resolved(options.text("checkpoint-dir")) / "").parent_path()}}});
  return options;
}

}  // namespace

int Settings::statusOf(const StopToken& stop) const {
  // The stop may have had another cause, but a restart is still pointless while the stop file
  // exists.
  return stopFileStatus && stopFileExists(limits.file) ? *stopFileStatus : quickStatusOf(stop);
}

int Settings::quickStatusOf(const StopToken& stop) const {
  if (stopFileStatus && stop.reason().kind == StopReason::Kind::StopFile) return *stopFileStatus;
  return signals.exitStatus.value_or(stop.reason().exitStatus());
}

Settings makeSettings(const Config& config) {
  const Options options = spelledOut(config.options);
  Settings settings{
      .log = logConfig(options), .threads = cpuThreads(options), .remarks = config.remarks};
  settings.device = deviceChoice(options, settings.remarks);
  settings.device.forTraining = true;

  TrainSettings& train = settings.train;
  readRunOptions(options, train);
  train.architecture = architecture(options);
  readTrainingOptions(options, train);
  readScheduleOptions(options, settings);
  readSavingOptions(options, train);
  readValidationOptions(options, settings);
  readDataOptions(options, settings);
  readAnnotationOptions(options, train);

  // What follows depends on options of several groups.
  settings.log.mayFail = train.readOnly;  // The run may turn out to be finished.
  train.optionsYaml = toYaml(options);
  train.defaultsYaml = toYaml(Options(options.command(), {}));
  train.decoder = {train.vocabularies.paths, train.validation.search,
                   options.flag("relative-paths")};
  const auto isSet = [](const Amount& limit) { return limit.count > 0; };
  train.endsWithInput = isStandardInput(train.corpus.files.paths[0]) &&
                        !train.corpus.files.isStream() &&
                        std::ranges::none_of(train.schedule.endAfter, isSet);
  if (train.endsWithInput) train.schedule.endAfter.push_back({1, Unit::Epochs});
  settings.remarks.push_back(describeEnd(train));

  readStopOptions(options, settings);
  train.schedule.grace = settings.grace;
  train.schedule.deadline = settings.limits.deadline;
  settings.ranks = rankConfig(options, settings.remarks);
  return settings;
}

}  // namespace fermata::trainer
