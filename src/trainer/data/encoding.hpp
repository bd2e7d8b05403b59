// This file turns blocks of text into tokens on several threads, and counts what it has skipped.

#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "cli/reporter.hpp"
#include "trainer/data/records.hpp"
#include "trainer/data/text_blocks.hpp"

namespace fermata::trainer {

struct CorpusConfig {
  TextFiles files;
  int maxLength = 50;  ///< The longest sentence, in tokens, including the end token.
  bool crop = false;   ///< Whether to crop longer sentences instead of skipping their pairs.
  int threads = 0;
  bool weighsWords = false;  ///< The weights are for each target token, and not for each pair.
};

/// Counts the pairs of some text that were kept or skipped, and their unknown tokens.
struct CorpusStats {
  struct Side {
    std::uint64_t tokens = 0;
    std::uint64_t unknown = 0;
    std::uint64_t worstLine = 0;  ///< The first line with the most unknown tokens.
    std::uint64_t worstCount = 0;
  };

  std::uint64_t pairs = 0;  ///< The number of pairs that were kept.
  std::uint64_t empty = 0;
  std::uint64_t tooLong = 0;
  std::array<Side, 2> sides;
  std::uint64_t bad = 0;

  void addPair(const SentencePair& pair, const Vocabularies& vocabularies, std::uint64_t line);
  void add(const CorpusStats& later);
  /// Returns a summary for the log, such as "9 sentence pairs, ...; skipped ...".
  std::string describe(const CorpusConfig& config) const;
  /// Warns if a vocabulary fits its text badly, and throws `InputError` if it hardly fits at all.
  void checkVocabularyFit(const TextFiles& files, const Vocabularies& vocabularies,
                          const Reporter& reporter) const;
};

struct EncodedBlock {
  Records records;
  CorpusStats stats;
};

/// Returns the next blocks, or none at the end. It is called on a separate thread.
using BlockSupply = std::function<std::vector<TextBlock>(const StopToken&)>;

/// Encodes in parallel, and passes the results to `take` in order, on the calling thread. Pairs
/// that are empty or too long are skipped. Throws `Stopped`, or whatever `supply` or `take` throws.
void encodeBlocks(const BlockSupply& supply, const CorpusConfig& config,
                  const Vocabularies& vocabularies, const StopToken& stop,
                  const std::function<void(EncodedBlock)>& take);

}  // namespace fermata::trainer
