#pragma once

#include <span>
#include <vector>

#include "trainer/model/transformer.hpp"

namespace fermata::trainer {

struct SearchConfig {
  int beamSize = 1;
  double normalize = 0;  ///< Scores are divided by the length to this power.
  double wordPenalty = 0;
  double maxLengthFactor = 3;  ///< Times the length of the source.
  bool allowUnknown = false;
};

struct Translation {
  std::vector<Token> words;  ///< Without the end token.
  float logProbability = 0;
  float score = 0;  ///< With the penalty and normalised, by a length that counts the end token.
};

/// How many source tokens a batch may have, for the search to cache at most 512 MiB.
std::size_t mostTokensToSearch(const ModelConfig& model, const SearchConfig& config);

/// For each pair's source, up to a beam of translations, best first. As in Marian, a hypothesis
/// that ends takes its place in the beam with it. An empty source has one, empty. Throws `Stopped`.
std::vector<std::vector<Translation>> beamSearch(Transformer& model,
                                                 std::span<const SentencePair> pairs,
                                                 const SearchConfig& config, const StopToken& stop);

}  // namespace fermata::trainer
