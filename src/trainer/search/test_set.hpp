// This file batches a set of sentences for validation, scoring or translation.

#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "trainer/data/pair_reader.hpp"
#include "trainer/data/vocabulary.hpp"
#include "trainer/search/beam_search.hpp"

namespace fermata::trainer {

/// Sentences to be scored or translated, in batches of similar lengths. None is ever skipped.
class TestSet {
 public:
  /// One batch, given as the indices of its sentences in the set.
  using Group = std::vector<std::size_t>;

  struct Limits {
    int length;  ///< Sentences are cropped to this many tokens, including the end token.
    /// This and `sourceTokens` limit a group, which always has at least one sentence.
    int sentences;
    std::size_t sourceTokens = SIZE_MAX;
  };

  struct Cut {
    std::size_t place;
    int side;  ///< The first side that was too long: 0 for the source, or 1 for the target.
  };

  /// Throws `Stopped`.
  TestSet(std::span<const TextPair> text, const Vocabularies& vocabularies, const Limits& limits,
          const StopToken& stop);

  const std::vector<Group>& groups() const { return groups_; }
  const std::array<std::vector<Token>, 2>& tokens(std::size_t place) const {
    return tokens_[place];
  }
  /// Returns the pairs that were cropped.
  const std::vector<Cut>& cropped() const { return cropped_; }

  std::vector<SentencePair> pairsOf(const Group& group) const;

 private:
  std::vector<std::array<std::vector<Token>, 2>> tokens_;
  std::vector<Group> groups_;
  std::vector<Cut> cropped_;
};

/// For each pair, `scorePairs` returns the log probability of each target token. `alignPairs`
/// returns the attention of each target token to each source token. Both throw `Stopped`.
std::vector<std::vector<float>> scorePairs(Transformer& model, std::span<const SentencePair> pairs,
                                           const StopToken& stop);
std::vector<std::vector<float>> alignPairs(Transformer& model, std::span<const SentencePair> pairs,
                                           const StopToken& stop);

}  // namespace fermata::trainer
