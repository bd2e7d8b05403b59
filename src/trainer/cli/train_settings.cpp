#include "trainer/cli/train_settings.hpp"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <sstream>

namespace fermata::trainer {
namespace {

constexpr int kLargestSize = 1 << 20;

int size(const Options& options, std::string_view name) {
  return options.integer(name, 1, kLargestSize);
}

std::uint64_t count(const Options& options, std::string_view name) {
  return options.integer<std::uint64_t>(name, 0, UINT64_MAX);
}

std::array<Path, 2> twoPaths(const Options& options, std::string_view name) {
  const std::vector<std::string>& paths = options.list(name, 2, 2);
  return {paths[0], paths[1]};
}

Amount amount(const Options& options, std::string_view name, std::string_view text) {
  try {
    return parseAmount(text);
  } catch (const InputError& error) {
    throw options.error(name, fmt::format("has a bad value: {}", error.what()));
  }
}

/// For what must be able to fall on any update.
Amount fineAmount(const Options& options, std::string_view name, std::size_t index = 0) {
  const Amount value = amount(options, name, options.list(name, 1, 2)[index]);
  if (value.unit == Unit::Epochs && value.count > 0) {
    throw options.error(name, "counts updates (u) or target labels (t), not epochs");
  }
  return value;
}

std::string steps(const Options& options, std::string_view name, std::string_view allowed) {
  const std::string& text = options.text(name);
  for (const char step : text) {
    if (allowed.find(step) == std::string_view::npos || text.find(step) != text.rfind(step)) {
      throw options.error(
          name, fmt::format("takes the letters '{}', each at most once, not '{}'", allowed, text));
    }
  }
  return text;
}

Path modelPath(const Options& options) {
  Path model = options.text("model");
  if (model.extension() != ".npz") {
    throw options.error("model", fmt::format("must end in .npz, and '{}' doesn't", model.string()));
  }
  if (std::error_code error; !std::filesystem::is_directory(directoryOf(model), error)) {
    throw options.error("model", fmt::format("is in '{}', but there is no such folder",
                                             directoryOf(model).string()));
  }
  return model;
}

ModelConfig architecture(const Options& options) {
  using kernels::Activation;
  options.choice<bool>("type", {{"transformer", true}});
  ModelConfig config{
      .width = options.integer("dim-emb", 4, kLargestSize),
      .feedForwardWidth = size(options, "transformer-dim-ffn"),
      .heads = size(options, "transformer-heads"),
      .encoderDepth = options.integer("enc-depth", 1, 1000),
      .decoderDepth = options.integer("dec-depth", 1, 1000),
      .activation = options.choice<Activation>(
          "transformer-ffn-activation", {{"swish", Activation::Swish}, {"relu", Activation::Relu}}),
      .preprocess = steps(options, "transformer-preprocess", "dn"),
      .postprocess = steps(options, "transformer-postprocess", "dan"),
      .postprocessEmbedding = steps(options, "transformer-postprocess-emb", "dn"),
      .postprocessTop = steps(options, "transformer-postprocess-top", "dan"),
      .tieOutput = options.flag("tied-embeddings"),
      .tieSource = options.flag("tied-embeddings-src"),
      .tieAll = options.flag("tied-embeddings-all")};
  if (config.width % 2 != 0 || config.width % config.heads != 0) {
    throw options.error("dim-emb",
                        fmt::format("must be even and a multiple of --transformer-heads {}, not {}",
                                    config.heads, config.width));
  }
  return config;
}

Regularisation regularisation(const Options& options) {
  return {.dropout = options.real("transformer-dropout", Range::BelowOne),
          .attentionDropout = options.real("transformer-dropout-attention", Range::BelowOne),
          .feedForwardDropout = options.real("transformer-dropout-ffn", Range::BelowOne),
          .labelSmoothing = options.real("label-smoothing", Range::BelowOne)};
}

OptimizerConfig optimizer(const Options& options) {
  options.choice<bool>("optimizer", {{"adam", true}});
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
  return {.miniBatch = size(options, "mini-batch"),
          .maxiBatch = size(options, "maxi-batch"),
          .shuffle = options.choice<Shuffle>(
              "shuffle",
              {{"data", Shuffle::Data}, {"batches", Shuffle::Batches}, {"none", Shuffle::None}}),
          .sortBy = options.choice<SortBy>(
              "maxi-batch-sort",
              {{"trg", SortBy::Target}, {"src", SortBy::Source}, {"none", SortBy::Nothing}}),
          .slices = static_cast<int>(std::min<double>(delay, kLargestSize))};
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

Schedule schedule(const Options& options) {
  Schedule result{.endAfter = {{count(options, "after-epochs"), Unit::Epochs},
                               {count(options, "after-batches"), Unit::Updates}},
                  .reportEvery = fineAmount(options, "disp-freq"),
                  .reportFirst = count(options, "disp-first"),
                  .saveEvery = amount(options, "save-freq", options.text("save-freq")),
                  .learningRate = learningRate(options)};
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

std::string decoderYaml(const Options& options) {
  YAML::Emitter out;
  out << YAML::BeginMap << "relative-paths" << false;
  for (const auto& [key, name] : {std::pair{"models", "model"}, {"vocabs", "vocabs"}}) {
    out << key << YAML::BeginSeq;
    for (const std::string& path : options.list(name, 1, 2)) out << YAML::DoubleQuoted << path;
    out << YAML::EndSeq;
  }
  out << "beam-size" << size(options, "beam-size");
  out << "normalize" << fmt::format("{}", options.real("normalize", Range::NotNegative));
  out << "word-penalty" << 0 << "mini-batch" << 32 << "maxi-batch" << 100 << "maxi-batch-sort"
      << "src" << YAML::EndMap;
  return std::string(out.c_str()) + "\n";
}

}  // namespace

TrainSettings makeTrainSettings(const Options& options, int threads) {
  const int dataThreads = options.integer("data-threads", 0, kMostThreads);
  TrainSettings train{.model = modelPath(options),
                      .pretrainedModel = options.text("pretrained-model"),
                      .overwrite = options.flag("overwrite"),
                      .acceptNewData = options.flag("no-restore-corpus"),
                      .seed = count(options, "seed"),
                      .corpus = {.maxLength = options.integer("max-length", 2, kLargestSize),
                                 .crop = options.flag("max-length-crop"),
                                 .threads = dataThreads > 0 ? dataThreads : threads},
                      .batching = batching(options),
                      .architecture = architecture(options),
                      .regularisation = regularisation(options),
                      .optimizer = optimizer(options),
                      .schedule = schedule(options),
                      .display = display(options),
                      .optionsYaml = options.toYaml()};
  train.corpus.files = twoPaths(options, "train-sets");
  train.vocabularies = twoPaths(options, "vocabs");
  train.decoderYaml = decoderYaml(options);

  const std::size_t sizes = options.list("dim-vocabs", 1, 2).size();
  for (std::size_t side = 0; side < 2; ++side) {
    const int wanted = options.integer("dim-vocabs", 0, Vocabulary::kLargest, side % sizes);
    if (wanted == 1) throw options.error("dim-vocabs", "must leave room for </s> and <unk>");
    train.vocabularySizes[side] = wanted;
  }
  for (const char* name : {"mini-batch", "maxi-batch", "maxi-batch-sort", "shuffle"}) {
    train.orderOptions[name] = options.text(name);
  }
  return train;
}

}  // namespace fermata::trainer
