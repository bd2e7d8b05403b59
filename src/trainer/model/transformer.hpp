#pragma once

#include <cstdint>

#include "trainer/data/batch.hpp"
#include "trainer/model/output.hpp"
#include "trainer/model/stack.hpp"

namespace fermata::trainer {

/// Sums over all the labels of a batch.
struct BatchResult {
  double loss = 0;
  double gradientNorm = 0;
};

/// Marian's Transformer, on any back end.
class Transformer {
 public:
  /// The weights are left for the caller to initialise or load.
  Transformer(kernels::Backend& backend, const ModelConfig& config,
              const Regularisation& regularisation);

  Parameters& parameters() { return parameters_; }
  const Parameters& parameters() const { return parameters_; }

  /// Sets the gradients to those of the batch's summed loss, and changes nothing else that is
  /// saved. Throws `Stopped`.
  BatchResult computeGradients(const Batch& batch, std::uint64_t seed, std::uint64_t update);

 private:
  void addSlice(const Slice& slice, std::uint64_t seed, std::uint64_t update, double* loss);
  Matrix positionSignals(int positions);

  kernels::Backend& backend_;
  int width_;
  Parameters parameters_;
  Arena arena_;
  kernels::Buffer<float> positionSignals_;
  kernels::Buffer<double> totals_;

  struct Layers {
    explicit Layers(Blueprint blueprint);
    Stack encoder;
    Stack decoder;
    Output output;
  } layers_;
};

}  // namespace fermata::trainer
