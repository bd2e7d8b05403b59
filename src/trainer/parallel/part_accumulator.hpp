// Computes the parts of a batch that fall to one device in turn, and adds them in the tree's order.

#pragma once

#include <span>
#include <vector>

#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

/// Each part's gradient starts from zero, as it would on a device of its own. For N parts, that
/// takes log₂ N more arrays of gradients, rounded down. It borrows the model.
class PartAccumulator {
 public:
  /// The device computes `parts` parts, from number `firstPart` on. Throws `Stopped`.
  PartAccumulator(Transformer& model, int firstPart, int parts);

  /// Queues the work that sets the model's gradients to the sum of those parts among
  /// `microBatches`. `onFinal` hears of each bucket of that sum. Throws `Stopped`.
  void queue(std::span<const MicroBatch> microBatches, const Training& training,
             const Transformer::BucketVisitor& onFinal = {});
  /// Queues the norm of whatever the model's gradients are by then. Call it at most once after each
  /// `queue`. A stop doesn't interrupt it.
  void queueNorm();
  /// Waits for the device. Returns the loss of its parts, and the norm if that was queued.
  BatchResult await();

 private:
  float* partialSum(int depth) const;

  Transformer& model_;
  kernels::Backend& backend_;
  int firstPart_, parts_;
  std::vector<kernels::Buffer<float>> spares_;
  kernels::Buffer<double> totals_;  // The loss of each part, and then the squared norm.
  std::vector<double> totalsOnHost_;
};

}  // namespace fermata::trainer
