#pragma once

#include <cstdint>
#include <optional>

#include "kernels/backend.hpp"
#include "trainer/model/arena.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/model/parameters.hpp"

// What every layer is given. A layer's `forward` keeps what its `backward` needs, and `backward`
// adds to the gradients of its weights, or may set them in a `firstMicroBatch`. All matrices live
// in the pass's arena.
namespace fermata::trainer {

using kernels::Matrix;

/// One place in the model where elements are dropped.
struct DropoutSite {
  std::uint32_t number;
  std::uint32_t threshold;
};

/// For constructing layers.
struct LayerContext {
  const ModelConfig& config;
  const Regularisation& regularisation;
  Parameters& parameters;
  std::uint32_t dropoutSites = 0;

  DropoutSite newDropoutSite(double rate) {
    return {dropoutSites++, kernels::Dropout::thresholdFor(rate)};
  }
};

/// One kind of attention within a slice.
struct Pairs {
  kernels::SequenceOffsets offsets;
  std::size_t count;
  std::uint64_t countBefore;
};

/// What makes a pass one of training.
struct Training {
  std::uint64_t seed;
  std::uint64_t update;
  bool marianNormGradient = false;  ///< See `LayerNormBackward::scaleLast`.
};

/// For a step of a search, in which each row is one hypothesis's newest position.
struct History {
  const std::int32_t* rows;  ///< For each hypothesis, the cached rows of its positions so far.
  int length;
  int cached;  ///< The rows that earlier steps have cached. This step's go after them.
};

/// For running the encoder or the decoder on one slice.
struct Pass {
  kernels::Backend& backend;
  Arena& arena;
  kernels::Type precision;  ///< Of all activations and their gradients.
  std::optional<Training> training;

  int rows;
  std::uint64_t rowsBefore;
  std::int32_t* tokens;
  const std::int32_t* positions;
  const float* positionSignals;
  kernels::Segments segments{};
  kernels::Dropout
      wordDropout{};  ///< A word that is dropped embeds as zeros, and keeps its position.
  Pairs selfPairs;

  /// In an update's first slice, a product sets its weight's gradient, which saves clearing it.
  bool firstMicroBatch = false;

  /// For the decoder alone: the encoder's output, and where its gradient is summed.
  Pairs crossPairs{};
  Matrix memory{};
  Matrix dMemory{};
  std::optional<History> history;

  kernels::Dropout dropout(DropoutSite site, std::uint64_t firstElement) const {
    if (!training) return {};
    const auto time = static_cast<std::uint32_t>(training->update);
    return {{training->seed, kernels::Purpose::Dropout, site.number, time},
            site.threshold,
            firstElement};
  }
};

}  // namespace fermata::trainer
