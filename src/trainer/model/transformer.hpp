// This file declares the whole translation model, with its passes for training, scoring and search.

#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "trainer/data/batching.hpp"
#include "trainer/model/gradient_buckets.hpp"
#include "trainer/model/output_layer.hpp"
#include "trainer/model/stack.hpp"

namespace fermata::trainer {

/// The loss, summed over all the labels of a batch, and the norm of its gradient.
struct BatchResult {
  double loss = 0;
  double gradientNorm = 0;

  bool isFinite() const { return std::isfinite(loss) && std::isfinite(gradientNorm); }
};

/// One step of a search. Its hypotheses are in the order of their sentences.
struct SearchStep {
  /// The number of hypotheses of each sentence, which may be 0.
  std::vector<std::int32_t> hypotheses;
  std::vector<Token> words;  ///< The last word of each hypothesis.
  /// For each hypothesis, its cache row at each step so far, including this one. Rows are numbered
  /// consecutively through the hypotheses of all steps.
  std::vector<std::int32_t> history;
};

/// Marian's Transformer, on any back end. Every method that computes may throw `Stopped`.
class Transformer {
 public:
  /// The caller must then initialise or load the weights. Without `regularisation`, the model can't
  /// be trained. `precision` is the type of the activations, and the back end must support it.
  Transformer(kernels::Backend& backend, const ModelConfig& config,
              const std::optional<Regularisation>& regularisation,
              kernels::Type precision = kernels::Type::Float32);

  const ModelConfig& config() const { return config_; }
  kernels::Type precision() const { return parameters_.precision(); }
  Parameters& parameters() { return parameters_; }
  const Parameters& parameters() const { return parameters_; }

  /// Where the results of `queueGradients` go, in the back end's memory.
  struct Destination {
    float* gradients;  ///< It is set. See `Parameters::beginGradients`.
    double* loss;      ///< It is added to.
  };
  using BucketVisitor = std::function<void(std::size_t bucket)>;

  /// Queues the gradients of the summed loss, and doesn't wait. It changes no other saved state.
  /// The micro-batches must have segments if the back end needs them. It calls `onFinal` for each
  /// bucket in turn, as soon as all the work that touches it is queued, even without any
  /// micro-batch.
  void queueGradients(std::span<const MicroBatch> microBatches, const Training& training,
                      const Destination& destination, const BucketVisitor& onFinal);
  /// Queues the addition of the squares of `Parameters::gradients` to `*total`. A stop doesn't
  /// interrupt it, so ranks that have agreed on an update all get to apply it.
  void queueSquaredNorm(double* total);
  /// The ranges that make up the gradients, in the order in which a backward pass finishes them.
  const std::vector<GradientRange>& buckets() const { return buckets_.ranges; }

  /// Returns the natural log of the probability of each label.
  std::vector<float> score(const MicroBatch& microBatch);
  /// Returns how much each label attends to each token of its source, in the head that aligns
  /// words. The order is by sentence, label and source token.
  std::vector<float> align(const MicroBatch& microBatch);

  /// Encodes the sources of `microBatch`, for the steps that follow. Any other call ends the
  /// search.
  void beginSearch(const MicroBatch& microBatch);
  /// Runs the decoder for one more position of each hypothesis.
  void continueSearch(const SearchStep& step);
  /// Writes the last step's logits of `room.rows` hypotheses, from number `first` on, and returns
  /// them. `room` is float32, and has the stride `Output::strideOfLogits`.
  Matrix logitsOfStep(int first, const Matrix& room);
  /// Returns memory that is valid until the next step of the search.
  Arena& memoryOfStep() { return arena_; }

  /// Frees all memory except the weights and gradients, so that training and validation don't have
  /// to fit in memory together.
  void releaseWorkspace();

 private:
  struct Passes {
    Pass encoding, decoding;
    const std::int32_t* labels;
    const float* weights;  // The factor of each label's loss, or null.
  };

  Passes place(const MicroBatch& microBatch, const std::optional<Training>& training);
  std::int32_t* upload(std::span<const std::int32_t> words);
  void addMicroBatch(const MicroBatch& microBatch, const Training& training, bool first,
                     double* loss, const std::function<void()>& afterStage);
  const float* positionEncodings(int positions);

  kernels::Backend& backend_;
  ModelConfig config_;
  std::array<Footprint, 2> footprints_;  // Without and with annotations.
  Parameters parameters_;
  Arena arena_;
  kernels::Buffer<float> positionEncodings_;
  GradientBuckets buckets_;

  struct Search {
    Matrix memory;
    std::vector<std::int32_t> sourceStarts;
    int longestSource = 0;
    int steps = 0;
    int cached = 0;
    Matrix output;  // The decoder's output in the last step.
  } search_;
  std::optional<Arena::Scope> stepScope_;

  struct Layers {
    explicit Layers(LayerContext context);
    Stack encoder;
    Stack decoder;
    std::size_t declaredBeforeOutput;
    Output output;
    DropoutSite sourceWords, targetWords;
  } layers_;
};

}  // namespace fermata::trainer
