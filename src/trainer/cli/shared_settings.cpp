#include "trainer/cli/shared_settings.hpp"

#include <fmt/format.h>

#include "trainer/formats/quantities.hpp"

namespace fermata::trainer {
namespace {

template <class Parse>
auto parseValue(Parse parse, const Options& options, std::string_view name, std::string_view text) {
  try {
    return parse(text);
  } catch (const InputError& error) {
    throw options.error(name, fmt::format("has a bad value: {}", error.what()));
  }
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

}  // namespace

int sizeOption(const Options& options, std::string_view name) {
  return options.integer(name, 1, kLargestSize);
}

std::uint64_t countOption(const Options& options, std::string_view name) {
  return options.integer<std::uint64_t>(name, 0, UINT64_MAX);
}

int maxLength(const Options& options, std::string_view name) {
  return options.integer(name, 2, kLargestSize);
}

int vocabularySize(const Options& options, std::string_view name, std::size_t index) {
  const int wanted = options.integer(name, 0, Vocabulary::kLargest, index);
  if (wanted == 1) throw options.error(name, "must leave room for </s> and <unk>");
  return wanted;
}

TextFiles textFiles(const Options& options, std::string_view name) {
  const bool tsv = options.flag("tsv");
  if (tsv && !options.has(name)) return {{"stdin"}};
  const std::vector<std::string>& paths = options.list(name, 1, SIZE_MAX);
  // As in Marian, --tsv goes without saying for standard input.
  if (paths.size() != (tsv || isStandardInput(paths[0]) ? 1 : 2) ||
      (paths.size() == 2 && isStandardInput(paths[1]))) {
    throw options.error(name,
                        fmt::format("takes 2 files, or with --tsv one file or stdin, but got {}{}",
                                    paths.size(), tsv ? " with --tsv" : ""));
  }
  return {{paths.begin(), paths.end()}};
}

VocabularyFiles vocabularyFiles(const Options& options) {
  const std::vector<std::string>& paths = options.list("vocabs", 2, 2);
  VocabularyFiles files{{paths[0], paths[1]}};
  if (!options.has("dim-vocabs")) return files;
  const std::size_t sizes = options.list("dim-vocabs", 1, 2).size();
  for (const int side : {0, 1})
    files.sizes[side] = vocabularySize(options, "dim-vocabs", side % sizes);
  return files;
}

VocabularyRecipe vocabularyRecipe(const Options& options) {
  return {.sentencePieceOptions = options.text("sentencepiece-options"),
          .sentencePieceLines = countOption(options, "sentencepiece-max-lines")};
}

SearchConfig searchConfig(const Options& options) {
  constexpr int kWidestBeam = 1000;
  return {.beamSize = options.integer("beam-size", 1, kWidestBeam),
          .normalize = options.real("normalize", Range::NotNegative),
          .wordPenalty = options.real("word-penalty", Range::Any),
          .maxLengthFactor = options.real("max-length-factor", Range::Positive),
          .allowUnknown = options.flag("allow-unk")};
}

ModelConfig architecture(const Options& options) {
  using kernels::Activation;
  ModelConfig config{
      .width = options.integer("dim-emb", 4, kLargestSize),
      .feedForwardWidth = sizeOption(options, "transformer-dim-ffn"),
      .heads = sizeOption(options, "transformer-heads"),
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

Amount amount(const Options& options, std::string_view name, std::string_view text) {
  return parseValue(parseAmount, options, name, text);
}

std::chrono::milliseconds duration(const Options& options, std::string_view name,
                                   std::string_view text) {
  return parseValue(parseDuration, options, name, text);
}

}  // namespace fermata::trainer
