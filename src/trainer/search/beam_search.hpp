// This file translates a batch of sentences with beam search.

#pragma once

#include <span>
#include <vector>

#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

struct SearchConfig {
  int beamSize = 1;
  double normalize = 0;  ///< Scores are divided by the length to this power.
  double wordPenalty = 0;
  double maxLengthFactor = 3;  ///< A translation is at most this many times as long as its source.
  bool allowUnknown = false;
};

struct Translation {
  std::vector<Token> words;  ///< The end token is not included.
  float logProbability = 0;
  /// The log probability after the word penalty and length normalisation. The length includes the
  /// end token.
  float score = 0;
};

/// Returns how many source tokens a batch may have, if the search is to cache at most 512 MiB.
std::size_t mostTokensToSearch(const ModelConfig& model, const SearchConfig& config);

/// Returns up to `beamSize` translations of each pair's source, best first. As in Marian, the beam
/// shrinks by one whenever a hypothesis ends. An empty source has one empty translation. Throws
/// `Stopped`.
std::vector<std::vector<Translation>> beamSearch(Transformer& model,
                                                 std::span<const SentencePair> pairs,
                                                 const SearchConfig& config, const StopToken& stop);

}  // namespace fermata::trainer
