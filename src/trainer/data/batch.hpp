#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fermata/scheduler.hpp"
#include "kernels/segments.hpp"
#include "trainer/data/records.hpp"

namespace fermata::trainer {

/// What lies where in a slice's `arrays`.
struct MicroBatchLayout {
  using Offset = std::size_t;  ///< Where an array starts in `arrays`.

  struct Side {
    Offset tokens;     ///< For each row. The target's are shifted: each predicts its label.
    Offset positions;  ///< For each row.
    Offset starts;     ///< The first row of each sentence, then `rows`.
    int rows;
    int longest;
    std::uint64_t rowsBefore;  ///< In the batch's earlier slices. Dropout counts from there.
    std::optional<kernels::SegmentOffsets> segments;
  };

  /// The pairs of a query and a key that one kind of attention forms.
  struct Pairs {
    Offset starts;  ///< The first pair of each sentence, then `count`.
    int count;
    std::uint64_t countBefore;
  };

  int sentences = 0;
  Side source{}, target{};
  Offset labels = 0;
  Pairs sourcePairs{}, targetPairs{}, crossPairs{};
};

/// The sentences of one forward and backward pass, end to end with no padding. All the arrays that
/// kernels need lie in `arrays`, so that one copy takes them to a device.
struct MicroBatch : MicroBatchLayout {
  std::vector<std::int32_t> arrays;
};

/// The sentences of one update.
struct Batch {
  std::vector<MicroBatch> microBatches;
  BatchSize size;
};

/// Those that fall to one of so many ranks or devices. The first ones get what is left over.
std::span<const MicroBatch> shareOf(std::span<const MicroBatch> microBatches, std::size_t taker,
                                    std::size_t takers);

/// Cuts `pairs` into `microBatches` parts of nearly equal work, or fewer if there are fewer pairs.
/// `withSegments` is for training on a back end that needs them. Throws `Stopped`, or `InputError`
/// if a slice is too large to index.
Batch packBatch(std::span<const SentencePair> pairs, int microBatches, const StopToken& stop,
                bool withSegments = false);

}  // namespace fermata::trainer
