// This file defines the context that every layer is given. A layer's `forward` keeps what its
// `backward` needs. `backward` adds to the gradients of the layer's weights, or may set them if
// `firstMicroBatch` is true. All matrices live in the pass's arena.

#pragma once

#include <cstdint>
#include <optional>

#include "kernels/backend.hpp"
#include "trainer/model/arena.hpp"
#include "trainer/model/model_config.hpp"
#include "trainer/model/parameters.hpp"

namespace fermata::trainer {

using kernels::Matrix;

/// One place in the model where elements are dropped.
struct DropoutSite {
  std::uint32_t number;
  std::uint32_t threshold;
};

/// What a layer needs when it is constructed.
struct LayerContext {
  const ModelConfig& config;
  const Regularisation& regularisation;
  Parameters& parameters;
  std::uint32_t dropoutSites = 0;
  bool tiesLayers = false;  ///< The layer that is being made may share its weights with another.

  DropoutSite newDropoutSite(double rate) {
    return {dropoutSites++, kernels::Dropout::thresholdFor(rate)};
  }
};

/// The query and key pairs of one kind of attention within a micro-batch.
struct Pairs {
  kernels::SequenceOffsets offsets;
  std::size_t count;
  std::uint64_t countBefore;
};

/// The settings that only a training pass has.
struct Training {
  std::uint64_t seed;
  std::uint64_t update;
  bool marianNormGradient = false;  ///< See `kernels::AddAndNormBackward::scaleLast`.
  float alignmentWeight = 0;        ///< The factor of the loss of guided alignment.
};

/// The past of each hypothesis in a search step, where a row is one hypothesis's newest position.
struct History {
  const std::int32_t* rows;  ///< For each hypothesis, the cached rows of its positions so far.
  int length;
  /// The number of rows that earlier steps have cached. This step's rows go after them.
  int cached;
};

/// What a pass asks of the attention head that aligns words.
struct AlignmentRequest {
  float* weights = nullptr;  ///< If it is set, the forward pass writes the head's weights here.
  kernels::AlignmentLinks links;  ///< If they are set, the backward pass guides the head to them.
  double* loss = nullptr;         ///< The loss of that guidance is added to this.
};

/// Everything needed to run the encoder or the decoder on one micro-batch.
struct Pass {
  kernels::Backend& backend;
  Arena& arena;
  kernels::Type precision;  ///< The type of all activations and their gradients.
  std::optional<Training> training;

  int rows;
  std::uint64_t rowsBefore;
  std::int32_t* tokens;
  const std::int32_t* positions;
  const float* positionEncodings;
  kernels::Segments segments{};
  /// A dropped word has a zero embedding, and keeps its position.
  kernels::Dropout wordDropout{};
  Pairs selfPairs;

  /// In an update's first micro-batch, a product sets its weight's gradient instead of adding to
  /// it, which saves clearing the gradient.
  bool firstMicroBatch = false;

  /// Only the decoder uses these. `memory` is the encoder's output, and `dMemory` is its gradient.
  Pairs crossPairs{};
  Matrix memory{};
  Matrix dMemory{};
  AlignmentRequest alignment{};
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
