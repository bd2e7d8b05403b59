#pragma once

#include <cstdint>

#include "trainer/data/batching.hpp"
#include "trainer/data/corpus.hpp"

namespace fermata::trainer {

/// About 64 MiB of records, or a million short pairs.
inline constexpr std::uint64_t kPoolUnits = 32 << 20;

/// The batches of each epoch, as a function of the seed alone. `corpus` must outlive the source.
///
/// A shuffle puts the blocks in a random order, cuts that into pools of whole windows, and shuffles
/// the pairs of each pool. Only one pool is in memory, and a resume reads only the one it is in.
BatchSource<Batch> batchesOf(const Corpus& corpus, const BatchingConfig& config, std::uint64_t seed,
                             std::uint64_t poolUnits = kPoolUnits);

/// The place in an epoch of `source` by which at least `samples` have been delivered.
Cursor cursorAfter(const BatchSource<Batch>& source, const BatchingConfig& config,
                   std::uint64_t epoch, std::uint64_t samples, const StopToken& stop);

}  // namespace fermata::trainer
