// This file translates a batch of sentences with beam search, or by sampling.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "trainer/search/ensemble.hpp"

namespace fermata::trainer {

struct Sampling {
  int topK = 0;  ///< Only this many of the likeliest words can be drawn. 0 means all.
  float temperature = 1;
  std::uint64_t seed = 0;
};

struct SearchConfig {
  int beamSize = 1;
  double normalize = 0;  ///< Scores are divided by the length to this power.
  double wordPenalty = 0;
  double maxLengthFactor = 3;  ///< A translation is at most this many times as long as its source.
  bool allowUnknown = false;
  bool allowSpecial = false;  ///< Whether the byte pieces of control characters may be chosen.
  bool skipSoftmax = false;   ///< Whether to search on logits instead of log probabilities.
  /// If it is set, the beam holds independent samples.
  std::optional<Sampling> sampling;
};

/// The tokens of the target vocabulary that a search treats specially.
struct SpecialTokens {
  Token end = 0;
  std::vector<Token> banned;
};

SpecialTokens specialTokensOf(const Vocabulary& target, const SearchConfig& config);

struct Translation {
  std::vector<Token> words;  ///< The end token is not included.
  /// The log probability of each word, and of the end token unless the translation was cut short.
  std::vector<float> wordScores;
  float logProbability = 0;
  /// The log probability after the word penalty and length normalisation. The length includes the
  /// end token.
  float score = 0;
};

/// Returns how many source tokens a batch may have, if the search is to cache at most 512 MiB.
std::size_t mostTokensToSearch(const ModelConfig& model, const SearchConfig& config);

/// Returns up to `beamSize` translations of each pair's source, best first. As in Marian, the beam
/// shrinks by one whenever a hypothesis ends. An empty source has one empty translation. Sampling
/// needs `lines`: the samples of a source depend on its number there. Throws `Stopped`.
std::vector<std::vector<Translation>> beamSearch(
    const Ensemble& models, std::span<const SentencePair> pairs, const SearchConfig& config,
    const SpecialTokens& special, const StopToken& stop, std::span<const std::uint64_t> lines = {});

}  // namespace fermata::trainer
