#include "trainer/model/footprint.hpp"

#include <algorithm>

#include "trainer/model/arena.hpp"
#include "trainer/model/output.hpp"

namespace fermata::trainer {

Footprint footprintOf(const ModelConfig& config) {
  // In floats for each token. Each step around a sublayer keeps one row, and a norm two moments.
  const std::uint64_t row = config.width + 2;
  const std::uint64_t hidden = config.feedForwardWidth;
  const auto rowsOf = [&](const std::string& steps) {
    return (steps.size() - (steps.find("da") == std::string::npos ? 0 : 1)) *
           row;  // These two are one.
  };
  const std::uint64_t around = rowsOf(config.preprocess) + rowsOf(config.postprocess);
  // Dropout and the residual after a block overwrite its result.
  const std::uint64_t kept =
      rowsOf(config.preprocess) + (config.postprocess.find('n') == std::string::npos ? 0 : row);
  const std::uint64_t selfAttention = 5 * row + kept;
  const std::uint64_t crossAttention = 3 * row + kept;
  const std::uint64_t keysAndValues = 2 * row;
  const std::uint64_t feedForward = hidden + row + kept;
  // The embeddings, the top, the running gradients, and those of one sublayer at a time.
  const std::uint64_t once = rowsOf(config.postprocessEmbedding) + rowsOf(config.postprocessTop) +
                             3 * row + std::max(5 * row, 2 * hidden + row) + around;

  const std::uint64_t encoders = config.encoderDepth;
  const std::uint64_t decoders = config.decoderDepth;
  constexpr std::uint64_t kBytes = sizeof(float);
  return {
      .perSourceToken =
          kBytes * (encoders * (selfAttention + feedForward) + decoders * keysAndValues + once),
      .perTargetToken = kBytes * (decoders * (selfAttention + crossAttention + feedForward) + once),
      .perSourcePair = kBytes * config.heads * (encoders + 1),
      .perTargetPair = kBytes * config.heads * (decoders + 1)};
}

std::uint64_t bytesToTrainOn(const ModelConfig& config, const SliceLayout& slice) {
  const Footprint each = footprintOf(config);
  const std::uint64_t logitRows = std::min(slice.target.rows, Output::kMostRows);
  return each.perSourceToken * slice.source.rows + each.perTargetToken * slice.target.rows +
         each.perSourcePair * slice.sourcePairs.count +
         each.perTargetPair *
             (std::uint64_t{0} + slice.targetPairs.count + slice.crossPairs.count) +
         sizeof(float) * logitRows * config.targetVocabulary;
}

std::uint64_t roomForSentences(const ModelConfig& config, std::uint64_t workspace) {
  const std::uint64_t usable = workspace / (Arena::kHeadroom + 1) * Arena::kHeadroom;
  const std::uint64_t logits = sizeof(float) * Output::kMostRows * config.targetVocabulary;
  return usable - std::min(logits, usable / 4 * 3);
}

}  // namespace fermata::trainer
