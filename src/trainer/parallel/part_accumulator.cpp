#include "trainer/parallel/part_accumulator.hpp"

#include <cmath>
#include <functional>

#include "trainer/parallel/sum_tree.hpp"

namespace fermata::trainer {

PartAccumulator::PartAccumulator(Transformer& model, int firstPart, int parts)
    : model_(model),
      backend_(model.parameters().backend()),
      firstPart_(firstPart),
      parts_(parts),
      totals_(backend_, parts + 1),
      totalsOnHost_(parts + 1) {
  const std::size_t size = model.parameters().gradientsSize();
  // No pass writes the padding, so it is cleared here.
  for (int left = parts; left > 1; left /= 2)
    backend_.launch(kernels::Zero{spares_.emplace_back(backend_, size).data(), size});
}

float* PartAccumulator::partialSum(int depth) const {
  return depth == 0 ? model_.parameters().gradients() : spares_[depth - 1].data();
}

// A part without pairs is added like any other, since that turns a −0 into a +0, and an idle device
// would send its zeros too. Each bucket is added as soon as it is final, while it is in the cache.
void PartAccumulator::queue(std::span<const MicroBatch> microBatches, const Training& training,
                            const Transformer::BucketVisitor& onFinal) {
  backend_.launch(kernels::Zero{totals_.data(), totals_.size()});
  for (int part = 0; part < parts_; ++part) {
    const TreePosition position = TreePosition::of(part, parts_);
    const auto addBucket = [&](std::size_t bucket) {
      const GradientRange range = model_.buckets()[bucket];
      const auto at = [&](int depth) {
        return Parameters::asMatrix(partialSum(depth) + range.begin, range.size());
      };
      for (int top = position.depth; top > position.depth - position.sums; --top)
        backend_.launch(kernels::sumInto(at(top - 1), at(top)));
      if (onFinal && part + 1 == parts_) onFinal(bucket);
    };
    model_.queueGradients(microBatchesOf(microBatches, firstPart_ + part, 1), training,
                          {partialSum(position.depth), totals_.data() + part}, std::ref(addBucket));
  }
}

void PartAccumulator::queueNorm() { model_.queueSquaredNorm(totals_.data() + parts_); }

BatchResult PartAccumulator::await() {
  backend_.download(totals_.data(), std::as_writable_bytes(std::span(totalsOnHost_)));
  const auto lossOf = [&](int part) { return totalsOnHost_[part]; };
  return {sumAsTree(parts_, lossOf, std::plus<>()), std::sqrt(totalsOnHost_.back())};
}

}  // namespace fermata::trainer
