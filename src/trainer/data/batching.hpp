#pragma once

#include <cstdint>

#include "fermata/prefetch.hpp"
#include "trainer/data/batch.hpp"
#include "trainer/data/corpus.hpp"

namespace fermata::trainer {

enum class Shuffle { Data, Batches, None };
enum class SortBy { Target, Source, Nothing };

struct BatchingConfig {
  int miniBatch = 64;   ///< Sentences in a batch.
  int maxiBatch = 100;  ///< Batches in a window, whose sentences are sorted by length.
  Shuffle shuffle = Shuffle::Data;
  SortBy sortBy = SortBy::Target;
  int slices = 1;
};

/// The batches of each epoch, as a function of the seed alone. `corpus` must outlive the source.
BatchSource<Batch> batchesOf(const Corpus& corpus, const BatchingConfig& config,
                             std::uint64_t seed);

}  // namespace fermata::trainer
