// This file gives each pair of a window a new segmentation, for --sentencepiece-alphas.

#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "cli/reporter.hpp"
#include "fermata/prefetch.hpp"
#include "trainer/data/encoding.hpp"
#include "trainer/data/subword_sampler.hpp"

namespace fermata::trainer {

/// It borrows the vocabularies.
class PairResampler {
 public:
  /// A side whose alpha is 0 keeps its segmentation, and so does a side that has a list of words.
  /// Throws `InputError` if a SentencePiece model can't be sampled from.
  PairResampler(const Vocabularies& vocabularies, const std::array<double, 2>& alphas,
                const CorpusConfig& corpus, const Reporter& reporter);

  /// Makes `pairs` point to new records, and returns their memory. A segmentation depends only on
  /// the seed, the window's position and the pair's place in it. One that would be too long is not
  /// used. Throws `Stopped`.
  std::shared_ptr<const void> resample(std::vector<PackedPair>& pairs, std::uint64_t seed,
                                       Cursor window, const StopToken& stop) const;

 private:
  Records resampleSome(std::span<const PackedPair> pairs, std::uint64_t firstPlace,
                       const kernels::RandomStream& keys, const StopToken& stop) const;

  std::array<std::optional<SubwordSampler>, 2> samplers_;
  std::size_t maxLength_;
  int threads_;
};

}  // namespace fermata::trainer
