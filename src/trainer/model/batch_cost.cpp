#include "trainer/model/batch_cost.hpp"

#include <algorithm>

namespace fermata::trainer {

PairCost batchCostOf(const ModelConfig& config) {
  // The sizes below are in floats for each token.
  const std::uint64_t row = config.width + 2;
  const auto rowsOf = [&](const std::string& steps) {
    return (steps.size() - (steps.find("da") == std::string::npos ? 0 : 1)) * row;
  };
  const std::uint64_t around = rowsOf(config.preprocess) + rowsOf(config.postprocess);
  const std::uint64_t kept =
      rowsOf(config.preprocess) + (config.postprocess.find('n') == std::string::npos ? 0 : row);
  const std::uint64_t selfAttention = 5 * row + kept;
  const std::uint64_t crossAttention = 3 * row + kept;
  const std::uint64_t keysAndValues = 2 * row;
  const std::uint64_t ssru = 4 * row + kept;
  // This is the cost of one side's feed-forward blocks, and of all that it has only once.
  const auto restOf = [&](std::uint64_t layers, std::uint64_t hidden) {
    return layers * (hidden + row + kept) + rowsOf(config.postprocessEmbedding) +
           rowsOf(config.postprocessTop) + 3 * row + std::max(5 * row, 2 * hidden + row) + around;
  };

  const std::uint64_t encoders = config.encoderDepth;
  const std::uint64_t decoders = config.decoderDepth;
  constexpr std::uint64_t kFloatBytes = sizeof(float);
  return {.perSourceToken = kFloatBytes * (encoders * selfAttention + decoders * keysAndValues +
                                           restOf(encoders, config.feedForwardWidth)),
          .perTargetToken = kFloatBytes * (decoders * ((config.ssruDecoder ? ssru : selfAttention) +
                                                       crossAttention) +
                                           restOf(decoders, config.feedForwardWidthOfDecoder())),
          .perSourcePair = kFloatBytes * config.heads * (encoders + 1),
          .perTargetPair = kFloatBytes * config.heads * (decoders + 1)};
}

std::uint64_t costToFill(const ModelConfig& config, std::uint64_t workspace) {
  const std::uint64_t usable = workspace / 9 * 8;
  const std::uint64_t logits = sizeof(float) * 1024 * config.targetVocabulary;
  return usable - std::min(logits, usable / 4 * 3);
}

}  // namespace fermata::trainer
