#include "trainer/marian/option_lists.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "base/number.hpp"
#include "base/text.hpp"
#include "trainer/marian/option_values.hpp"

namespace fermata::trainer {
namespace {

/// Each row has a reason, and the options that can't affect the result for that reason.
constexpr std::pair<std::string_view, std::string_view> kIdleOptions[] = {
    {"They are for other kinds of model",
     "dec-cell-base-depth dec-cell-high-depth dim-rnn enc-cell enc-cell-depth enc-type skip "
     "transformer-aan-activation transformer-aan-depth transformer-aan-nogate transformer-dim-aan"},
    {"They refine an option that is refused",
     "embedding-normalization factor-weight factors-combine grad-dropping-momentum "
     "grad-dropping-warmup lr-decay-freq lr-decay-repeat-warmup lr-decay-reset-optimizer "
     "lr-decay-start lr-decay-strategy multi-node-overlap quantize-range separator-symbol "
     "transformer-alibi-shift transformer-alibi-trainable"},
    {"They concern Marian's own memory, disks, GPUs and log",
     "check-nan gradient-checkpointing log-time-zone mini-batch-fit-step mini-batch-round-up "
     "model-mmap quiet-validation sharding sqlite sqlite-drop stat-freq sync-freq"},
    {"They matter only to the commands that have them",
     "allow-special allow-unk beam-size check-gradient-nan cost-scaling data-threads "
     "data-weighting data-weighting-type dropout-src dropout-trg early-stopping-epsilon "
     "guided-alignment guided-alignment-weight lr-warmup-cycle max-length-factor maxi-batch-sort "
     "mini-batch-words multi-loss-type no-nccl quantize-biases quantize-bits quiet-translation "
     "seed sentencepiece-alphas throw-on-divergence transformer-dropout "
     "transformer-dropout-attention transformer-dropout-ffn word-penalty"}};

/// Each row has the `harmless` values, and the options that are refused with any other value.
constexpr std::pair<std::string_view, std::string_view> kLackedOptions[] = {
    {"false",
     "alibi authors best-deep cite embedding-fix-src embedding-fix-trg force-decode "
     "fp16-fallback-to-fp32 ignore-model-config input-join-fields interpolate-env-vars "
     "layer-normalization lr-warmup-at-reload mini-batch-track-lr multi-node n-best "
     "no-optimizer-reload no-spm-decode no-spm-encode normalize-gradient "
     "normalize-gradient-by-ratio optimize output-omit-bias quantize-log-based right-left "
     "skip-cost transformer-depth-scaling transformer-disable-position-embeddings "
     "transformer-no-affine transformer-no-bias transformer-no-projection transformer-pool "
     "transformer-rnn-projection transformer-train-position-embeddings tsv ulr unlikelihood-loss "
     "word-scores"},
    {"0",
     "all-caps-every clip-gemm dropout-rnn english-title-case-every "
     "exponential-smoothing-replace-freq factors-dim-emb grad-dropping-rate lemma-dim-emb "
     "lr-decay lr-warmup-start-rate mini-batch-warmup mini-batch-words-ref "
     "quantize-optimization-steps"},
    {"",
     "alignment build-info custom-fallbacks dynamic-gradient-scaling embedding-vectors "
     "encryption-key-path input-reorder lemma-dependency output-approx-knn output-sampling "
     "shortlist summary train-embedder-rank"},
    {"|sequence sequence", "input-types"},
    {"|1", "weights"},
    {"0|1", "num-devices"},
    {"0|2", "transformer-decoder-ffn-depth tsv-fields"},
    {"1", "mini-batch-overstuff mini-batch-understuff"},
    {"100", "gradient-norm-average-window"},
    {"1e|1e 0", "logical-epoch"},
    {"2", "transformer-ffn-depth"},
    {"ce", "guided-alignment-cost"},
    {"default", "transformer-attention-mask"},
    {"float32", "gemm-type"},
    {"true", "overwrite-checkpoint"}};

/// Each row has an option of ours, and those of `kLackedOptions` that matter only with it.
constexpr std::pair<std::string_view, std::string_view> kRefiningOptions[] = {
    {"guided-alignment", "guided-alignment-cost"},
    {"quantize-bits", "quantize-log-based quantize-optimization-steps"},
    {"throw-on-divergence", "fp16-fallback-to-fp32"},
    {"transformer-decoder-autoreg", "dropout-rnn layer-normalization transformer-rnn-projection"}};

constexpr std::string_view kBaseTask =
    "--type transformer --enc-depth 6 --dec-depth 6 --dim-emb 512 --transformer-dim-ffn 2048 "
    "--transformer-heads 8 --tied-embeddings-all true --transformer-ffn-activation relu "
    "--transformer-dropout 0.1 --learn-rate 0.0003 --lr-warmup 16000 --lr-decay-inv-sqrt 16000 "
    "--cost-type ce-mean-words --label-smoothing 0.1 --clip-norm 0 --exponential-smoothing 0.0001 "
    "--max-length 100 --mini-batch-fit true --mini-batch 1000 --maxi-batch 1000 --workspace 9500 "
    "--optimizer-params 0.9 0.98 1e-09 --beam-size 8 --normalize 1 --valid-mini-batch 16";
constexpr std::string_view kBigTask =
    "--dim-emb 1024 --transformer-dim-ffn 4096 --transformer-heads 16 --learn-rate 0.0002 "
    "--lr-warmup 8000 --lr-decay-inv-sqrt 8000 --optimizer-params 0.9 0.998 1e-09 --workspace "
    "13000 --valid-mini-batch 8";
constexpr std::string_view kPreNormTask =
    "--transformer-preprocess n --transformer-postprocess da --transformer-postprocess-top n";

bool meanTheSame(const std::string& a, const std::string& b) {
  const auto numberIn = [](const std::string& text) -> std::optional<double> {
    if (const std::optional<bool> truth = parseBoolean(text)) return *truth ? 1 : 0;
    return parseNumber<double>(text);
  };
  return a == b || (numberIn(a) && numberIn(a) == numberIn(b));
}

bool isHarmless(const GivenOption& option, std::string_view harmless) {
  Words values = option.values;
  if (values.empty() && option.place.empty()) values = {"true"};
  std::erase(values, "");
  std::erase(values, "[]");
  std::istringstream choices(std::string(harmless) + "|");
  for (std::string choice; std::getline(choices, choice, '|');) {
    if (std::ranges::equal(values, splitWords(choice), meanTheSame)) return true;
  }
  return false;
}

bool hasItsDefault(std::string_view name, const Options& options) {
  if (!options.has(name)) return true;
  const char* byDefault = options.command().find(name)->byDefault;
  return byDefault != nullptr && isHarmless(options.values().find(name)->second, byDefault);
}

std::string asGiven(const GivenOption& option) {
  return fmt::format("--{}{}{}{}", option.name, option.values.empty() ? "" : " ",
                     fmt::join(option.values, " "),
                     option.place.empty() ? "" : " (" + option.place + ")");
}

}  // namespace

const std::map<std::string_view, MarianOption>& marianOptions() {
  static const auto kAll = [] {
    std::map<std::string_view, MarianOption> all;
    for (const auto& row : kIdleOptions)
      forEachWord(row.second, [&](std::string_view name) { all[name].whyIdle = row.first; });
    for (const auto& row : kLackedOptions)
      forEachWord(row.second, [&](std::string_view name) { all[name].harmless = row.first; });
    for (const auto& row : kRefiningOptions)
      forEachWord(row.second, [&](std::string_view name) { all[name].onlyWith = row.first; });
    return all;
  }();
  return kAll;
}

const MarianOption* findMarianOption(std::string_view name) {
  static const MarianOption kOfAnotherModel{kIdleOptions[0].first};
  if (name.starts_with("bert-") || name.starts_with("comet-") || name.starts_with("ulr-"))
    return &kOfAnotherModel;
  const auto found = marianOptions().find(name);
  return found == marianOptions().end() ? nullptr : &found->second;
}

Options withMarianOptions(const Options& options, const GivenOptions& more, Words& idle) {
  const Command& command = options.command();
  GivenOptions own;
  std::map<std::string, GivenOption> marians;
  for (const GivenOption& option : more) {
    const bool isMarians =
        command.find(option.name) == nullptr && findMarianOption(option.name) != nullptr;
    (isMarians ? marians[option.name] : own.emplace_back()) = option;
  }
  Options result = options.with(own);

  Words refused;
  // The other commands take the type from the model's file.
  if (command.name == "train" && !hasItsDefault("type", result))
    refused.push_back(asGiven(result.values().at("type")));
  for (const auto& [name, option] : marians) {
    const MarianOption& known = *findMarianOption(name);
    if (!known.whyIdle.empty() ||
        (!known.onlyWith.empty() && hasItsDefault(known.onlyWith, result))) {
      idle.push_back(name);
    } else if (!isHarmless(option, known.harmless)) {
      refused.push_back(asGiven(option) +
                        (known.onlyWith.empty() ? "" : fmt::format(" with --{}", known.onlyWith)));
    }
  }
  if (refused.empty()) return result;
  throw InputError(fmt::format("Fermata doesn't support Marian's {}", fmt::join(refused, ", ")));
}

GivenOptions describedOptions(const Command& command, const std::string& yaml, const Path& file) {
  GivenOptions described;
  for (const auto& [name, value] : optionValuesOf(yaml)) {
    if (command.find(name) == nullptr && findMarianOption(name) == nullptr) continue;
    if (name == "version") continue;  // This key is not the option --version.
    described.push_back({name, splitWords(value), file.string()});
  }
  return described;
}

GivenOptions optionsOfTask(std::string_view task) {
  constexpr std::string_view kPreNorm = "-prenorm";
  const bool preNorm = task.ends_with(kPreNorm);
  if (preNorm) task.remove_suffix(kPreNorm.size());
  const bool big = task == "transformer-big";
  if (!big && task != "transformer-base") return {};

  GivenOptions options;
  for (const std::string_view words :
       {kBaseTask, big ? kBigTask : "", preNorm ? kPreNormTask : ""}) {
    forEachWord(words, [&](std::string_view word) {
      if (word.starts_with("--")) {
        options.push_back({std::string(word.substr(2))});
      } else {
        options.back().values.emplace_back(word);
      }
    });
  }
  return options;
}

}  // namespace fermata::trainer
