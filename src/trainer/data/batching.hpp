#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fermata/prefetch.hpp"
#include "trainer/data/batch.hpp"

namespace fermata::trainer {

enum class Shuffle { Data, Batches, None };
enum class SortBy { Target, Source, Nothing };

/// The size of a pair of sentences, from their lengths.
struct PairCost {
  std::uint64_t perSourceToken = 0;
  std::uint64_t perTargetToken = 0;
  std::uint64_t perSourcePair = 0;  ///< Of a query and a key, in the encoder.
  std::uint64_t perTargetPair = 0;  ///< In either attention of the decoder.

  std::uint64_t of(std::uint64_t source, std::uint64_t target) const {
    return source * (perSourceToken + source * perSourcePair) +
           target * (perTargetToken + (source + target) * perTargetPair);
  }
};

/// The bytes that a pass of training takes.
struct Footprint {
  PairCost pairs;
  std::uint64_t perLogitRow = 0;    ///< There is one for each target token,
  std::uint64_t mostLogitRows = 0;  ///< but only this many exist at a time.
};

struct BatchingConfig {
  int miniBatch = 64;  ///< Sentences in a batch, unless one of the limits below is set.
  int maxiBatch =
      100;  ///< Times `miniBatch`, the sentences of a window, which are sorted by length.
  Shuffle shuffle = Shuffle::Data;
  SortBy sortBy = SortBy::Target;
  int microBatches = 1;  ///< For each device, at the least.

  std::uint64_t words = 0;  ///< A batch ends once it has more source tokens than this.
  std::uint64_t bytes = 0;  ///< If set, it instead has as many pairs as `cost` this much.
  PairCost cost;

  // These change how a batch is cut and packed, but not what is in it.
  std::uint64_t microBatchBytes =
      0;  ///< If set, there are enough slices for each `footprint` to fit this.
  Footprint footprint;
  int devices = 1;  ///< Of all ranks.
  bool withSegments = false;

  std::uint64_t windowSize() const { return static_cast<std::uint64_t>(miniBatch) * maxiBatch; }
};

/// Sorts `pairs` and cuts them into batches, whose order follows from the seed and the place of the
/// window. `records` keeps alive what the pairs point to. Throws `Stopped`.
Window<Batch> batchesOfWindow(std::vector<PackedPair> pairs, std::shared_ptr<const void> records,
                              const BatchingConfig& config, std::uint64_t seed, Cursor window,
                              const StopToken& stop);

}  // namespace fermata::trainer
