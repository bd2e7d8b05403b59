// The options that give the model's shape, and those of the search for a translation.
#include <fmt/format.h>

#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kModelOptions{
    "Model",
    {{"type", Value, "TYPE", "transformer", "The only type there is"},
     {"dim-emb", Value, "N", "512", "Width of embeddings and layers"},
     {"enc-depth", Value, "N", "1", "Encoder layers"},
     {"dec-depth", Value, "N", "1", "Decoder layers"},
     {"transformer-heads", Value, "N", "8", "Attention heads"},
     {"transformer-dim-ffn", Value, "N", "2048", "Width of the feed-forward layers"},
     {"transformer-decoder-dim-ffn", Value, "N", "0", "Their width in the decoder. 0 for the same"},
     {"transformer-decoder-autoreg", Value, "KIND", "self-attention",
      "self-attention, or rnn for a quicker decoder, with --dec-cell ssru"},
     {"dec-cell", Value, "CELL", "gru", "The cell of such a decoder, which must be ssru"},
     {"transformer-tied-layers", Values, "N...", nullptr,
      "For each decoder layer, the layer whose weights it uses"},
     {"transformer-guided-alignment-layer", Value, "N", "last",
      "The decoder layer whose first head aligns words"},
     {"transformer-ffn-activation", Value, "NAME", "swish", "swish or relu"},
     {"transformer-preprocess", Text, "STEPS", "",
      "Before each sublayer: d for dropout, n for norm"},
     {"transformer-postprocess", Text, "STEPS", "dan",
      "After each sublayer: d, n, and a to add the residual"},
     {"transformer-postprocess-emb", Text, "STEPS", "d", "After the embeddings: d, n"},
     {"transformer-postprocess-top", Text, "STEPS", "", "After the last layer: d, a, n"},
     {"tied-embeddings", Flag, "", "false", "Tie the output layer to the target embeddings"},
     {"tied-embeddings-src", Flag, "", "false", "Tie source and target embeddings"},
     {"tied-embeddings-all", Flag, "", "false", "Tie all three"}}};

const OptionGroup kSearchOptions{
    "Translating",
    {{"beam-size", Value, "N", "12", "Hypotheses for each sentence", 'b'},
     {"normalize", Value, "[X]", "0", "Divide scores by the length to this power (bare: 1)", 'n',
      "1"},
     {"word-penalty", Value, "X", "0", "Take this from a score for each token"},
     {"max-length-factor", Value, "X", "3",
      "End a translation at this many times the source's length"},
     {"allow-unk", Flag, "", "false", "Let translations hold <unk>"},
     {"allow-special", Flag, "", nullptr, "Let them hold the byte pieces of control characters"}}};

namespace {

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

void readDecoderOptions(const Options& options, ModelConfig& config) {
  if (const int width = options.size("transformer-decoder-dim-ffn", 0);
      width != config.feedForwardWidth)
    config.decoderFeedForwardWidth = width;
  config.ssruDecoder = options.choice<bool>("transformer-decoder-autoreg",
                                            {{"self-attention", false}, {"rnn", true}});
  if (config.ssruDecoder) options.choice<bool>("dec-cell", {{"ssru", true}});
  if (constexpr const char* kTied = "transformer-tied-layers"; options.has(kTied)) {
    const std::size_t layers = options.list(kTied, config.decoderDepth, config.decoderDepth).size();
    for (std::size_t i = 0; i < layers; ++i)
      config.tiedLayers.push_back(options.integer(kTied, 0, config.decoderDepth, i));
  }
  if (constexpr const char* kLayer = "transformer-guided-alignment-layer";
      options.text(kLayer) != "last")
    config.alignmentLayer = options.integer(kLayer, 1, config.decoderDepth);
}

}  // namespace

ModelConfig architecture(const Options& options) {
  using kernels::Activation;
  ModelConfig config{
      .width = options.size("dim-emb", 4),
      .feedForwardWidth = options.size("transformer-dim-ffn"),
      .heads = options.size("transformer-heads"),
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
  readDecoderOptions(options, config);
  return config;
}

SearchConfig searchConfig(const Options& options) {
  constexpr int kWidestBeam = 1000;
  return {.beamSize = options.integer("beam-size", 1, kWidestBeam),
          .normalize = options.real("normalize", Range::NotNegative),
          .wordPenalty = options.real("word-penalty", Range::Any),
          .maxLengthFactor = options.real("max-length-factor", Range::Positive),
          .allowUnknown = options.flag("allow-unk"),
          .allowSpecial = options.flag("allow-special")};
}

}  // namespace fermata::trainer
