// This file shuffles a prepared corpus for each epoch, without loading all of it into memory.

#pragma once

#include <cstdint>

#include "trainer/data/batching.hpp"
#include "trainer/data/corpus.hpp"

namespace fermata::trainer {

/// The size of a shuffling pool: about 64 MiB of records, or a million short pairs.
inline constexpr std::uint64_t kPoolUnits = 32 << 20;

/// Returns the batches of each epoch, which depend only on the seed. `corpus` must outlive the
/// source.
///
/// A shuffle puts the blocks in a random order, splits that order into pools of whole windows, and
/// shuffles the pairs within each pool. Only one pool is in memory, and a resumed run reads only
/// the pool that it has reached.
BatchSource<Batch> batchesOf(const Corpus& corpus, const BatchingConfig& config, std::uint64_t seed,
                             std::uint64_t poolUnits = kPoolUnits);

/// Returns the position in an epoch of `source` at which at least `samples` have been delivered.
Cursor cursorAfter(const BatchSource<Batch>& source, const BatchingConfig& config,
                   std::uint64_t epoch, std::uint64_t samples, const StopToken& stop);

}  // namespace fermata::trainer
