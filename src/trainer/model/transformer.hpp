#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/batching.hpp"
#include "trainer/model/output_layer.hpp"
#include "trainer/model/stack.hpp"

namespace fermata::trainer {

/// Sums over all the labels of a batch.
struct BatchResult {
  double loss = 0;
  double gradientNorm = 0;
};

/// One step of a search. Its hypotheses are in the order of their sentences.
struct SearchStep {
  std::vector<std::int32_t> hypotheses;  ///< How many each sentence has, perhaps none.
  std::vector<Token> words;              ///< The last of each hypothesis.
  /// For each hypothesis, one row for each step so far, this one included. Rows count through the
  /// hypotheses of all steps.
  std::vector<std::int32_t> history;
};

/// Marian's Transformer, on any back end. All that computes throws `Stopped`.
class Transformer {
 public:
  /// The weights are left for the caller to initialise or load. Without `regularisation`, the model
  /// can't be trained. The back end must take the `precision`, which is that of the activations.
  Transformer(kernels::Backend& backend, const ModelConfig& config,
              const std::optional<Regularisation>& regularisation,
              kernels::Type precision = kernels::Type::Float32);

  const ModelConfig& config() const { return config_; }
  kernels::Type precision() const { return parameters_.precision(); }
  Parameters& parameters() { return parameters_; }
  const Parameters& parameters() const { return parameters_; }

  /// Sets the gradients to those of the batch's summed loss, and changes nothing else that is
  /// saved. The slices must have segments if the back end needs them.
  BatchResult computeGradients(std::span<const MicroBatch> batch, const Training& training);
  /// The same in two parts, for gradients that are summed with others' in between. The first gives
  /// the loss.
  double computeShare(std::span<const MicroBatch> microBatches, const Training& training);
  /// Call it once after `computeShare`: a second call would add the squares again.
  double gradientNorm();

  /// The natural log of the probability of each label.
  std::vector<float> score(const MicroBatch& microBatch);

  /// Encodes the sources of `microBatch`, for the steps that follow. Any other call ends the
  /// search.
  void beginSearch(const MicroBatch& microBatch);
  /// The `count` likeliest next words of each hypothesis. See `kernels::TopK`.
  std::vector<kernels::RankedWord> continueSearch(const SearchStep& step, Token banned, int count);

  /// Frees all but the weights and gradients, so that training and validation needn't fit together.
  void releaseWorkspace();

 private:
  struct Passes {
    Pass encoding, decoding;
    const std::int32_t* labels;
  };

  void queueGradients(std::span<const MicroBatch> microBatches, const Training& training);
  void queueNorm();
  BatchResult awaitTotals();
  Passes place(const MicroBatch& microBatch, const std::optional<Training>& training);
  std::int32_t* upload(std::span<const std::int32_t> words);
  void addMicroBatch(const MicroBatch& microBatch, const Training& training, bool first);
  const float* positionSignals(int positions);

  kernels::Backend& backend_;
  ModelConfig config_;
  Footprint footprint_;
  Parameters parameters_;
  Arena arena_;
  kernels::Buffer<float> positionSignals_;
  kernels::Buffer<double> totals_;

  struct Search {
    Matrix memory;
    std::vector<std::int32_t> sourceStarts;
    int longestSource = 0;
    int steps = 0;
    int cached = 0;
  } search_;

  struct Layers {
    explicit Layers(LayerContext context);
    Stack encoder;
    Stack decoder;
    Output output;
    DropoutSite sourceWords, targetWords;
  } layers_;
};

}  // namespace fermata::trainer
