#include "trainer/model/footprint.hpp"

#include <algorithm>

#include "trainer/model/output_layer.hpp"

namespace fermata::trainer {

Footprint footprintOf(const ModelConfig& config, kernels::Type precision, bool annotated) {
  const bool float32 = precision == kernels::Type::Float32;
  // The sizes below are in bytes for each token.
  const std::uint64_t row = sizeOf(precision) * config.width;
  const auto has = [](const std::string& steps, char step) -> std::uint64_t {
    return std::ranges::count(steps, step);
  };
  const auto normIn = [&](const std::string& steps) {
    return has(steps, 'n') * (row + sizeof(kernels::AddAndNorm::Moments));
  };

  // Most steps work in place. A norm needs new memory, and so does dropout on an input that is also
  // the next residual.
  const std::uint64_t result = row + normIn(config.postprocess) + normIn(config.preprocess) +
                               (config.preprocess.starts_with('d') ? row : 0);
  const std::uint64_t attended = row + (float32 ? 0 : sizeof(float) * config.heads) + result;
  const std::uint64_t selfAttention = 3 * row + attended;
  const std::uint64_t crossAttention = row + attended;
  const std::uint64_t ssru = 2 * row + sizeof(float) * config.width + result;

  constexpr std::uint64_t kIndexArrays = 9 * sizeof(std::int32_t);
  const std::uint64_t ends = row + normIn(config.postprocessEmbedding) +
                             normIn(config.postprocessTop) +
                             2 * row * has(config.postprocessTop, 'a') + kIndexArrays;
  // The backward pass holds two running gradients, plus those of one block and one connection. A
  // norm that is fused with the residual addition needs no gradient of its own.
  const std::string steps = config.postprocess + config.preprocess;
  const std::uint64_t connection =
      row * (has(steps, 'd') + has(steps, 'n') - (steps.find("an") != std::string::npos ? 1 : 0));
  // This is the size of one side's feed-forward blocks, and of all that it has only once.
  const auto restOf = [&](std::uint64_t layers, int hiddenWidth) {
    const std::uint64_t hidden = sizeOf(precision) * hiddenWidth;
    const std::uint64_t backward =
        2 * row + std::max(4 * row, (float32 ? 2 : 1) * hidden) + connection;
    return layers * ((float32 ? 1 : 2) * hidden + result) + ends + backward;
  };
  // A token has a weight, a loss, the gradient of one head, and a few links.
  const std::uint64_t annotations =
      annotated ? sizeof(float) * (config.width / config.heads + 8) : 0;

  const std::uint64_t encoders = config.encoderDepth;
  const std::uint64_t decoders = config.decoderDepth;
  const std::uint64_t softmax = float32 ? sizeof(float) * config.heads : 0;
  return {
      {.perSourceToken = encoders * selfAttention + decoders * 2 * row +
                         restOf(encoders, config.feedForwardWidth),
       .perTargetToken = decoders * ((config.ssruDecoder ? ssru : selfAttention) + crossAttention) +
                         restOf(decoders, config.feedForwardWidthOfDecoder()) + annotations,
       .perSourcePair = softmax * (encoders + 1),
       .perTargetPair = softmax * (decoders + 1) + (annotated ? sizeof(float) : 0)},
      sizeOf(precision) * Output::strideOfLogits(config.targetVocabulary),
      static_cast<std::uint64_t>(Output::mostRows(precision))};
}

std::uint64_t bytesToTrainOn(const Footprint& footprint, const MicroBatchLayout& microBatch) {
  const PairCost& each = footprint.pairs;
  return each.perSourceToken * microBatch.source.rows +
         each.perTargetToken * microBatch.target.rows +
         each.perSourcePair * microBatch.sourcePairs.count +
         each.perTargetPair *
             (std::uint64_t{0} + microBatch.targetPairs.count + microBatch.crossPairs.count) +
         footprint.perLogitRow *
             std::min<std::uint64_t>(microBatch.target.rows, footprint.mostLogitRows);
}

}  // namespace fermata::trainer
