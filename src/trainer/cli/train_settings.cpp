#include "trainer/cli/train_settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <set>
#include <sstream>

#include "trainer/cli/output_checks.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/marian/file_names.hpp"

namespace fermata::trainer {
namespace {

/// For what must be able to fall on any update.
Amount fineAmount(const Options& options, std::string_view name, std::size_t index = 0) {
  const Amount value = amount(options, name, options.list(name, 1, 2)[index]);
  if (value.unit == Unit::Epochs && value.count > 0) {
    throw options.error(name, "counts updates (u) or target labels (t), not epochs");
  }
  return value;
}

Path modelPath(const Options& options) {
  Path model = options.text("model");
  if (model.extension() != ".npz") {
    throw options.error("model", fmt::format("must end in .npz, and '{}' doesn't", model.string()));
  }
  // The longest name that is made from it must fit too.
  const std::size_t longest =
      NAME_MAX -
      (publishedPath(bestModelPath("", "ce-mean-words"), kDecoderFile).native() + kTemporaryEnding)
          .size();
  if (model.filename().native().size() > longest)
    throw options.error("model", fmt::format("may have a name of at most {} bytes", longest));
  requireFolderOf(options, "model");
  for (const char* input : {"train-sets", "valid-sets", "vocabs", "valid-script-path", "stop-file"})
    requireApartFromRun(options, input);
  return model;
}

Regularisation regularisation(const Options& options) {
  return {.dropout = options.real("transformer-dropout", Range::BelowOne),
          .attentionDropout = options.real("transformer-dropout-attention", Range::BelowOne),
          .feedForwardDropout = options.real("transformer-dropout-ffn", Range::BelowOne),
          .labelSmoothing = options.real("label-smoothing", Range::BelowOne),
          .sourceWordDropout = options.real("dropout-src", Range::BelowOne),
          .targetWordDropout = options.real("dropout-trg", Range::BelowOne)};
}

OptimizerConfig optimizer(const Options& options) {
  OptimizerConfig config{.clipNorm = options.real("clip-norm", Range::NotNegative),
                         .smoothing = options.real("exponential-smoothing", Range::BelowOne)};
  const std::size_t given = options.list("optimizer-params", 1, 3).size();
  config.beta1 = options.real("optimizer-params", Range::BelowOne, 0);
  if (given > 1) config.beta2 = options.real("optimizer-params", Range::BelowOne, 1);
  if (given > 2) config.epsilon = options.real("optimizer-params", Range::Positive, 2);
  return config;
}

BatchingConfig batching(const Options& options) {
  // As in Marian, a fractional delay rounds up.
  const double delay = std::ceil(options.real("optimizer-delay", Range::Positive));
  return {.miniBatch = sizeOption(options, "mini-batch"),
          .maxiBatch = sizeOption(options, "maxi-batch"),
          .shuffle = options.choice<Shuffle>(
              "shuffle",
              {{"data", Shuffle::Data}, {"batches", Shuffle::Batches}, {"none", Shuffle::None}}),
          .sortBy = options.choice<SortBy>(
              "maxi-batch-sort",
              {{"trg", SortBy::Target}, {"src", SortBy::Source}, {"none", SortBy::Nothing}}),
          .microBatches = static_cast<int>(std::min<double>(delay, kLargestSize)),
          .words = countOption(options, "mini-batch-words")};
}

LearningRate learningRate(const Options& options) {
  constexpr const char* kDecay = "lr-decay-inv-sqrt";
  LearningRate rate{.base = options.real("learn-rate", Range::NotNegative),
                    .warmup = fineAmount(options, "lr-warmup"),
                    .inverseSqrt = fineAmount(options, kDecay)};
  if (options.list(kDecay, 1, 2).size() == 2) {
    const Amount start = fineAmount(options, kDecay, 1);
    if (start.count > 0 && start.unit != rate.inverseSqrt.unit) {
      throw options.error(kDecay, "takes two amounts of one unit");
    }
    rate.inverseSqrtStart = start.count;
  }
  return rate;
}

void readSaveFrequency(const Options& options, Schedule& schedule,
                       std::vector<std::string>& remarks) {
  constexpr const char* kName = "save-freq";
  std::set<bool> kinds;
  std::istringstream periods(options.text(kName) + ",");
  for (std::string period; std::getline(periods >> std::ws, period, ',');) {
    const bool isTime = period.ends_with('s') || period.ends_with("min") || period.ends_with('h') ||
                        period.ends_with('d');
    if (!kinds.insert(isTime).second) {
      throw options.error(
          kName, "takes one amount, one time, or both, as in 10000u,15min; numbers have no commas");
    }
    if (isTime) {
      schedule.saveInterval = duration(options, kName, period);
    } else {
      schedule.saveEvery = amount(options, kName, period);
    }
    if (period.ends_with('m'))
      remarks.push_back(
          fmt::format("--save-freq {0} is in millions of updates; minutes are {0}in", period));
  }
  if (!kinds.contains(true)) {
    remarks.push_back(
        fmt::format("--save-freq names no time, so the run also saves every {} min",
                    std::chrono::floor<std::chrono::minutes>(schedule.saveInterval).count()));
  }
}

Schedule schedule(const Options& options, std::vector<std::string>& remarks) {
  Schedule result{.endAfter = {{countOption(options, "after-epochs"), Unit::Epochs},
                               {countOption(options, "after-batches"), Unit::Updates}},
                  .reportEvery = fineAmount(options, "disp-freq"),
                  .reportFirst = countOption(options, "disp-first"),
                  .learningRate = learningRate(options)};
  readSaveFrequency(options, result, remarks);
  std::istringstream limits(options.text("after") + ",");
  for (std::string limit; std::getline(limits >> std::ws, limit, ',');) {
    result.endAfter.push_back(amount(options, "after", limit));
    if (limit != options.text("after") && !limit.ends_with('u') && !limit.ends_with('t') &&
        !limit.ends_with('e')) {
      throw options.error(
          "after",
          fmt::format(
              "takes a list such as 10e,300Ku, in which '{}' needs a unit; numbers have no commas",
              limit));
    }
  }
  return result;
}

DisplayConfig display(const Options& options) {
  return {
      .costType = options.choice<CostType>("cost-type", {{"ce-sum", CostType::Sum},
                                                         {"ce-mean-words", CostType::PerLabel},
                                                         {"ce-mean", CostType::PerSentence},
                                                         {"cross-entropy", CostType::PerSentence},
                                                         {"perplexity", CostType::Perplexity}}),
      .labelCounts = options.flag("disp-label-counts"),
      .learningRate = options.flag("lr-report")};
}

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

void chooseMetrics(const Options& options, ValidationConfig& config,
                   std::vector<std::string>& remarks) {
  const bool hasText = !config.files.paths.empty();
  std::set<std::string> seen;
  for (const std::string& name : options.list("valid-metrics", 1, SIZE_MAX)) {
    const Metric next = metric(options, name);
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

/// The arguments are put after a line for the shell. So it must end where arguments can stand, or
/// the first would be run as a command, or all be dropped.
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

/// So that a slip shows now, and not hours later. A line for the shell can't be checked.
void requireRunnableScript(const Options& options, const ValidationConfig& config) {
  if (std::none_of(config.metrics.begin(), config.metrics.end(), std::mem_fn(&Metric::runsScript)))
    return;
  const std::string& script = config.script.front();
  const bool isPath =
      script.find('/') != std::string::npos && script.find_first_of(" $~") == std::string::npos;
  if ((isPath || ::access(script.c_str(), F_OK) == 0) && ::access(script.c_str(), X_OK) != 0) {
    throw options.error("valid-script-path", fmt::format("can't run '{}': {}", script,
                                                         std::generic_category().message(errno)));
  }
}

ValidationConfig validation(const Options& options, std::vector<std::string>& remarks) {
  using EndOn = ValidationConfig::EndOn;
  using Reset = ValidationConfig::Reset;
  ValidationConfig config{
      .files = options.has("valid-sets") ? textFiles(options, "valid-sets") : TextFiles{},
      .miniBatch = sizeOption(options, "valid-mini-batch"),
      .maxLength = maxLength(options, "valid-max-length"),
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
  chooseMetrics(options, config, remarks);
  requireRunnableScript(options, config);
  if (config.translate && !config.translationOutput.empty()) {
    requireFolderOf(options, "valid-translation-output");
    requireSafeOutput(options, "valid-translation-output");
  }
  return config;
}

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

bool isReadOnly(const Path& folder) {
  return ::access(folder.c_str(), W_OK) != 0 && (errno == EACCES || errno == EROFS);
}

Options spellOutNoShuffle(const Options& options) {
  if (!options.flag("no-shuffle")) return options;
  return options.with({{"shuffle", {"none"}}, {"no-shuffle", {"false"}}});
}

}  // namespace

TrainSettings makeTrainSettings(const Options& given, int threads,
                                std::vector<std::string>& remarks) {
  const Options options = spellOutNoShuffle(given);
  const int dataThreads = options.integer("data-threads", 0, kMostThreads);
  TrainSettings train;
  train.model = modelPath(options);
  train.readOnly = isReadOnly(directoryOf(train.model)) || isReadOnly(storePath(train.model));
  train.pretrainedModel = options.text("pretrained-model");
  train.overwrite = options.flag("overwrite");
  train.acceptNewData = options.flag("no-restore-corpus");
  train.startAfresh = options.flag("no-reload");
  train.seed = countOption(options, "seed");
  train.vocabularyRecipe = vocabularyRecipe(options);
  train.corpus.maxLength = maxLength(options, "max-length");
  train.corpus.crop = options.flag("max-length-crop");
  train.corpus.threads = dataThreads > 0 ? dataThreads : threads;
  train.batching = batching(options);
  train.architecture = architecture(options);
  train.regularisation = regularisation(options);
  train.optimizer = optimizer(options);
  train.schedule = schedule(options, remarks);
  train.display = display(options);
  train.validation = validation(options, remarks);
  train.optionsYaml = options.toYaml();
  train.corpus.files = textFiles(options, "train-sets");
  const auto isSet = [](const Amount& limit) { return limit.count > 0; };
  train.endsWithInput = isStandardInput(train.corpus.files.paths[0]) &&
                        !train.corpus.files.isStream() &&
                        std::ranges::none_of(train.schedule.endAfter, isSet);
  if (train.endsWithInput) train.schedule.endAfter.push_back({1, Unit::Epochs});
  train.vocabularies = vocabularyFiles(options);
  train.decoder = {train.vocabularies.paths, train.validation.search,
                   options.flag("relative-paths")};

  const Amount validFrequency = amount(options, "valid-freq", options.text("valid-freq"));
  if (train.validation.isOn()) train.schedule.validateEvery = validFrequency;
  const int workspace = options.integer("workspace", INT_MIN, INT_MAX);
  if (options.flag("mini-batch-fit")) {
    train.workspace = workspace;
    if (train.batching.words > 0)
      remarks.emplace_back("--mini-batch-words has no effect with --mini-batch-fit");
  } else if (options.isGiven("workspace")) {
    remarks.emplace_back(
        "--workspace has no effect without --mini-batch-fit: memory is taken as batches need it");
  }
  if (options.has("layer-norm-gradient")) {
    train.marianNormGradient =
        options.choice<bool>("layer-norm-gradient", {{"exact", false}, {"marian", true}});
  }
  for (const char* name : {"mini-batch", "mini-batch-words", "mini-batch-fit", "maxi-batch",
                           "maxi-batch-sort", "shuffle", "max-length", "max-length-crop"}) {
    train.orderOptions[name] = options.text(name);
  }
  remarks.push_back(describeEnd(train));
  return train;
}

}  // namespace fermata::trainer
