// The options of validation: its text, metrics and script, and early stopping.
#include <fmt/format.h>
#include <re2/re2.h>
#include <unistd.h>
#include <algorithm>
#include <climits>
#include <set>

#include "trainer/commands/file_collisions.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kValidationOptions{
    "Validation",
    {{"valid-sets", Files, "SRC TRG", nullptr, "Parallel text to validate on"},
     {"valid-freq", Value, "AMOUNT", "10000u", "Validate this often, and at the end"},
     {"valid-metrics", Values, "NAME...", "cross-entropy",
      "cross-entropy, ce-sum, ce-mean-words, perplexity, bleu, bleu-detok, chrf, translation, "
      "valid-script"},
     {"early-stopping", Value, "N", "10",
      "End after N validations without a new best. 0 for never"},
     {"early-stopping-epsilon", Values, "X...", "0",
      "A gain of at most X is a stall too. One X for all metrics, or one for each"},
     {"early-stopping-on", Value, "WHICH", "first", "Going by the first metric, or all, or any"},
     {"keep-best", Flag, "", "false", "Keep each metric's best as MODEL.best-METRIC.npz"},
     {"valid-reset-stalled", Flag, "", nullptr,
      "On resume, count the stalls from 0: once for the same data"},
     {"valid-reset-all", Flag, "", nullptr, "The same, and forget the best scores"},
     {"valid-mini-batch", Value, "N", "32", "Sentences that are computed together"},
     {"valid-max-length", Value, "N", "1000", "Cut longer sentences short"},
     {"valid-translation-output", File, "FILE", "",
      "Write the translations here. {E}, {U}, {B}, {T}: epoch, update, batch, labels"},
     {"valid-script-path", File, "SCRIPT", "",
      "Prints the score for the metrics translation and valid-script"},
     {"valid-script-args", Texts, "ARG...", nullptr,
      "Its arguments, before the file of translations"},
     {"valid-log", File, "FILE", "", "Append the scores to this file too"},
     {"quiet-translation", Flag, "", "false", "Don't log sample translations"}}};

namespace {

Metric metric(const Options& options, const std::string& name) {
  using enum Metric::Kind;
  const Options one = options.with({{"valid-metrics", {name}}});
  return {name, one.choice<Metric::Kind>("valid-metrics", {{"cross-entropy", CostPerSentence},
                                                           {"ce-mean", CostPerSentence},
                                                           {"ce-sum", CostSum},
                                                           {"ce-mean-words", CostPerLabel},
                                                           {"perplexity", Perplexity},
                                                           {"bleu", Bleu},
                                                           {"bleu-detok", Bleu},
                                                           {"chrf", Chrf},
                                                           {"translation", TranslationScript},
                                                           {"valid-script", ModelScript}})};
}

void chooseMetrics(const Options& options, ValidationConfig& config, Words& remarks) {
  const bool hasText = !config.files.paths.empty();
  std::set<std::string> seen;
  const Words& names = options.list("valid-metrics", 1, SIZE_MAX);
  constexpr const char* kEpsilons = "early-stopping-epsilon";
  const std::size_t epsilons = options.list(kEpsilons, 1, SIZE_MAX).size();
  if (epsilons != 1 && epsilons != names.size())
    throw options.error(kEpsilons, "takes one value, or one for each of --valid-metrics");
  for (const std::string& name : names) {
    Metric next = metric(options, name);
    next.epsilon = options.real(kEpsilons, Range::NotNegative, (&name - names.data()) % epsilons);
    const bool modelScript = next.kind == Metric::Kind::ModelScript;
    if (modelScript && config.script.empty())
      throw options.error("valid-metrics", "has valid-script, which needs a --valid-script-path");
    if (!seen.insert(name).second || (!hasText && !modelScript)) continue;
    config.translate = config.translate || next.needsTranslations();
    if (next.kind == Metric::Kind::TranslationScript && config.script.empty()) {
      remarks.emplace_back(
          "There is no --valid-script-path, so the metric translation translates but has no score");
    } else {
      config.metrics.push_back(next);
    }
  }
  config.translate = hasText && (config.translate || !config.translationOutput.empty());
  if (!config.isOn() && (options.flag("keep-best") || !seen.contains("cross-entropy"))) {
    remarks.emplace_back("There are no --valid-sets, so nothing is validated");
  }
}

bool isRegularFile(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

/// If the script is a line for the shell, the arguments are appended to it. So the line must end
/// where arguments are allowed. Otherwise the first would be run as a command, or all would be
/// lost.
std::string scriptOf(const Options& options) {
  std::string script = options.text("valid-script-path");
  if (isRegularFile(script)) return script;
  script.erase(script.find_last_not_of(" \t\r\n") + 1);
  if (script.ends_with(';') && !script.ends_with("\\;")) script.pop_back();
  static const RE2 kOpenEnd(
      R"(([&|(\\]|(^|[^\\]);\s*|\n\s*$|(^|\s)#[^'"\n]*|(^|[\n&|;])\s*(\w+=[^\s'"]*\s*)+)$)",
      RE2::Latin1);
  if (RE2::PartialMatch(script, kOpenEnd)) {
    throw options.error("valid-script-path",
                        fmt::format("must end with a command that takes the arguments, and '{}' "
                                    "doesn't",
                                    script));
  }
  return script;
}

/// Makes a mistake in the path show now, and not hours later. A line for the shell can't be
/// checked.
void requireRunnableScript(const Options& options, const ValidationConfig& config) {
  if (std::ranges::none_of(config.metrics, std::mem_fn(&Metric::runsScript))) return;
  const std::string& script = config.script.front();
  const bool isPath =
      script.find('/') != std::string::npos && script.find_first_of(" $~") == std::string::npos;
  if ((isPath || ::access(script.c_str(), F_OK) == 0) && ::access(script.c_str(), X_OK) != 0) {
    throw options.error("valid-script-path", fmt::format("can't run '{}': {}", script,
                                                         std::generic_category().message(errno)));
  }
}

}  // namespace

void readValidationOptions(const Options& options, Settings& settings) {
  using EndOn = ValidationConfig::EndOn;
  using Reset = ValidationConfig::Reset;
  ValidationConfig& config = settings.train.validation;
  config = {
      .files = options.has("valid-sets") ? textFiles(options, "valid-sets") : TextFiles{},
      .miniBatch = options.size("valid-mini-batch"),
      .maxLength = options.size("valid-max-length", 2),
      .search = searchConfig(options),
      .translationOutput = options.text("valid-translation-output"),
      .quietTranslation = options.flag("quiet-translation"),
      .keepBest = options.flag("keep-best"),
      .patience = options.integer("early-stopping", 0, INT_MAX),
      .endOn = options.choice<EndOn>(
          "early-stopping-on", {{"first", EndOn::First}, {"all", EndOn::All}, {"any", EndOn::Any}}),
      .reset = options.flag("valid-reset-all")       ? Reset::All
               : options.flag("valid-reset-stalled") ? Reset::Stalled
                                                     : Reset::Nothing};
  if (const std::string script = scriptOf(options); !script.empty()) {
    config.scriptIsFile = isRegularFile(script);
    if (options.has("valid-script-args"))
      config.script = options.list("valid-script-args", 1, SIZE_MAX);
    config.script.insert(config.script.begin(), script);
  }
  chooseMetrics(options, config, settings.remarks);
  requireRunnableScript(options, config);
  if (config.translate && !config.translationOutput.empty()) {
    requireFolderOf(options, "valid-translation-output");
    requireOutputApart(options, "valid-translation-output");
  }
  const Amount frequency = options.parse("valid-freq", parseAmount, options.text("valid-freq"));
  if (config.isOn()) settings.train.schedule.validateEvery = frequency;
}

}  // namespace fermata::trainer
