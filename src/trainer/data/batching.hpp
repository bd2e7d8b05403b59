// This file turns a window of sentence pairs into batches of similar lengths.

#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fermata/prefetch.hpp"
#include "trainer/data/batch.hpp"

namespace fermata::trainer {

class PairResampler;

enum class Shuffle { Data, Batches, None };
enum class SortBy { Target, Source, Nothing };

/// Computes the size of a sentence pair from its two lengths.
struct PairCost {
  std::uint64_t perSourceToken = 0;
  std::uint64_t perTargetToken = 0;
  std::uint64_t perSourcePair = 0;  ///< The cost of each query and key pair in the encoder.
  /// The cost of each such pair in either attention of the decoder.
  std::uint64_t perTargetPair = 0;

  std::uint64_t of(std::uint64_t source, std::uint64_t target) const {
    return source * (perSourceToken + source * perSourcePair) +
           target * (perTargetToken + (source + target) * perTargetPair);
  }
};

/// The memory that a training pass needs, in bytes.
struct Footprint {
  PairCost pairs;
  std::uint64_t perLogitRow = 0;    ///< There is one row of logits for each target token.
  std::uint64_t mostLogitRows = 0;  ///< At most this many of those rows exist at a time.
};

struct BatchingConfig {
  static constexpr int kMaxParts = 1 << 16;

  int miniBatch = 64;  ///< Sentences in a batch, unless one of the limits below is set.
  /// A window, whose sentences are sorted by length, has `maxiBatch` × `miniBatch` sentences.
  int maxiBatch = 100;
  Shuffle shuffle = Shuffle::Data;
  SortBy sortBy = SortBy::Target;
  int microBatches = 1;  ///< The minimum number of micro-batches in each part.

  std::uint64_t words = 0;  ///< A batch ends once it has more source tokens than this.
  /// If set, a batch instead has as many pairs as fit in this total `cost`.
  std::uint64_t bytes = 0;
  PairCost cost;
  std::shared_ptr<const PairResampler> resampler;  ///< It is null without subword sampling.

  // The fields below change how a batch is split and packed, but not which pairs are in it.
  /// If set, a batch is split until each micro-batch's `footprint` fits in this many bytes.
  std::uint64_t microBatchBytes = 0;
  Footprint footprint;
  int parts = 1;  ///< A batch is split as if there were this many devices.
  bool withSegments = false;

  std::uint64_t windowSize() const { return static_cast<std::uint64_t>(miniBatch) * maxiBatch; }
};

/// Sorts `pairs` and splits them into batches, whose order depends on the seed and on the window's
/// position. `records` keeps alive the memory that the pairs point to. Throws `Stopped`.
Window<Batch> batchesOfWindow(std::vector<PackedPair> pairs, std::shared_ptr<const void> records,
                              const BatchingConfig& config, std::uint64_t seed, Cursor window,
                              const StopToken& stop);

}  // namespace fermata::trainer
