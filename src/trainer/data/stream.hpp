#pragma once

#include <cstdint>
#include <string>

#include "trainer/data/batching.hpp"
#include "trainer/data/encoding.hpp"

namespace fermata::trainer {

/// How a stream came to give no more. The scheduler saves before it passes this on.
class StreamEnded : public Halted {
 public:
  enum class How { Cleanly, CutShort, BadLine };

  StreamEnded(How ending, const std::string& what) : Halted(what), how(ending) {}

  How how;
};

/// The batches of standard input or of pipes, from wherever they are now. An epoch never ends.
/// Before the first batch, bad input is an `InputError`; otherwise the source ends by throwing
/// `StreamEnded`. It borrows `corpus`, `vocabularies` and `reporter`.
BatchSource<Batch> batchesOfStream(const CorpusConfig& corpus, const Vocabularies& vocabularies,
                                   const BatchingConfig& config, std::uint64_t seed,
                                   const Reporter& reporter);

}  // namespace fermata::trainer
