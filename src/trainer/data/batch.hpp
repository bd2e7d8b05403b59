// This file packs the sentence pairs of one update into the arrays that kernels read.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "fermata/scheduler.hpp"
#include "kernels/segments.hpp"
#include "trainer/data/records.hpp"

namespace fermata::trainer {

/// Says where each array is within a micro-batch's `arrays`.
struct MicroBatchLayout {
  using Offset = std::size_t;  ///< Where an array starts in `arrays`.

  struct Side {
    /// The token of each row. Target tokens are shifted by one, so that each predicts its label.
    Offset tokens;
    Offset positions;  ///< The position of each row in its sentence.
    Offset starts;     ///< The first row of each sentence, followed by `rows`.
    int rows;
    int longest;
    /// The rows in the batch's earlier micro-batches. Dropout numbers its elements from there.
    std::uint64_t rowsBefore;
    std::optional<kernels::SegmentOffsets> segments;
  };

  /// The pairs of a query and a key that one kind of attention forms.
  struct Pairs {
    Offset starts;  ///< The first pair of each sentence, followed by `count`.
    int count;
    std::uint64_t countBefore;
  };

  /// The arrays of `kernels::AlignmentLinks`.
  struct Links {
    Offset starts, keys;
    int count;
  };

  int part = 0;  ///< The part of the batch that it belongs to. Each part has its own gradient.
  int sentences = 0;
  Side source{}, target{};
  Offset labels = 0;
  Pairs sourcePairs{}, targetPairs{}, crossPairs{};
  std::optional<Links> links;
  std::optional<Offset> weights;  ///< The factor of each label's loss, as the bits of a float.
};

/// The sentences of one forward and backward pass, one after another with no padding. All the
/// arrays that kernels need are in `arrays`, so that one copy takes them to a device.
struct MicroBatch : MicroBatchLayout {
  std::vector<std::int32_t> arrays;
};

/// The sentences of one update.
struct Batch {
  std::vector<MicroBatch> microBatches;
  BatchSize size;
  std::uint64_t links = 0;  ///< The number of links in the pairs' alignments.
};

/// Groups consecutive micro-batches into `parts` parts. If they don't divide evenly, the first
/// parts get one more, so the last ones may be empty.
void assignParts(Batch& batch, int parts);

/// Returns the micro-batches of `parts` parts, from number `firstPart` on.
std::span<const MicroBatch> microBatchesOf(std::span<const MicroBatch> microBatches, int firstPart,
                                           int parts);

/// Splits `pairs` into `microBatches` runs of nearly equal work, or fewer if there are fewer
/// pairs. Set `withSegments` to train on a back end that needs segments. Throws `Stopped`, or
/// `InputError` if a micro-batch is too large to index.
Batch packBatch(std::span<const SentencePair> pairs, int microBatches, const StopToken& stop,
                bool withSegments = false);

}  // namespace fermata::trainer
