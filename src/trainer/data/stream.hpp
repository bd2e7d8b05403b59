// This file makes batches from text that can be read only once, such as standard input.

#pragma once

#include <cstdint>
#include <string>

#include "trainer/data/batching.hpp"
#include "trainer/data/encoding.hpp"

namespace fermata::trainer {

/// Says why a stream has ended. The scheduler saves a checkpoint before it rethrows this.
class StreamEnded : public Halted {
 public:
  enum class How { Cleanly, CutShort, BadLine };

  StreamEnded(How ending, const std::string& what) : Halted(what), how(ending) {}

  How how;
};

/// Returns the batches of standard input or of pipes, from their current position. An epoch never
/// ends. Bad input before the first batch is an `InputError`. In all other cases the source ends by
/// throwing `StreamEnded`. It borrows `corpus`, `vocabularies` and `reporter`.
BatchSource<Batch> batchesOfStream(const CorpusConfig& corpus, const Vocabularies& vocabularies,
                                   const BatchingConfig& config, std::uint64_t seed,
                                   const Reporter& reporter);

}  // namespace fermata::trainer
