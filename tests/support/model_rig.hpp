// This file sets up a model with random weights and sentences, for tests of its arithmetic.

#pragma once

#include <memory>
#include <vector>

#include "support/in_process.hpp"
#include "trainer/model/transformer.hpp"

namespace fermata::test {

inline constexpr trainer::Regularisation kAllOn{0.1, 0.1, 0.1, 0.1, 0.2, 0.2};

/// Returns `config` with the norm before each block, instead of after it.
inline trainer::ModelConfig preNorm(trainer::ModelConfig config) {
  config.preprocess = config.postprocessTop = "n";
  config.postprocess = "da";
  return config;
}

/// Returns `config` with a student's decoder: SSRUs, narrower feed-forward blocks, and two layers
/// that share their weights.
inline trainer::ModelConfig student(trainer::ModelConfig config) {
  config.ssruDecoder = true;
  config.decoderFeedForwardWidth = 8;
  config.decoderDepth = 3;
  config.tiedLayers = {1, 2, 1};
  config.alignmentLayer = 2;
  return config;
}

/// Sets a model's gradients to those of a batch's summed loss, in one sum and without any parts.
class PlainGradients {
 public:
  PlainGradients(kernels::Backend& backend, trainer::Transformer& model)
      : backend_(backend), model_(model), totals_(backend, 2) {}

  trainer::BatchResult compute(std::span<const trainer::MicroBatch> batch,
                               const trainer::Training& training);

 private:
  kernels::Backend& backend_;
  trainer::Transformer& model_;
  kernels::Buffer<double> totals_;  // The loss and the squared norm.
};

/// A model with every kind of dropout, and random sentences for it. The sentences and weights
/// follow from the model's sizes, so two rigs on different devices can be compared.
class ModelRig {
 public:
  struct Text {
    int sentences;
    int longest = 6;
  };

  ModelRig(std::unique_ptr<kernels::Backend> device, const trainer::ModelConfig& config, Text text,
           kernels::Type precision = kernels::Type::Float32);
  /// Creates a rig on the CPU.
  ModelRig(const trainer::ModelConfig& config, int sentences, int threads = 1);

  /// Sets `weights` to the sizes that training starts from. No vector is all zeros or ones, since
  /// that would hide a mistake in its use.
  void drawLikeANewModel();

  /// Sets the biases that put each unit of relu well to one side of its kink.
  void avoidKinks(float distance);

  /// Gives each pair a random alignment, and a random weight for each label.
  void annotate();

  /// These compute with the current `weights`.
  trainer::BatchResult compute(int microBatches = 1, std::uint64_t update = 3);
  std::vector<float> score();
  /// Returns the slope of the loss along one weight, by central differences.
  double slope(std::size_t index, float step);

  /// Returns the gradients of the last `compute`, in the same layout as `weights`.
  std::vector<float> gradients();

  const trainer::Parameters& parameters() const { return model.parameters(); }

  WatchedBackend backend;
  trainer::Transformer model;
  PlainGradients plain{backend, model};
  std::vector<float> weights;  ///< They have the saved layout, and start uniform in ±0.5.
  std::vector<trainer::SentencePair> pairs;

 private:
  void uploadWeights();

  std::vector<std::vector<trainer::Token>> tokens_;
  std::vector<trainer::Records> annotations_;
};

std::vector<float> fetch(kernels::Backend& backend, const float* data, std::size_t size);

}  // namespace fermata::test
