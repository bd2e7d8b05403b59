#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "cli/reporter.hpp"
#include "trainer/data/records.hpp"
#include "trainer/data/text_blocks.hpp"
#include "trainer/data/vocabularies.hpp"

namespace fermata::trainer {

struct CorpusConfig {
  TextFiles files;
  int maxLength = 50;  ///< In tokens, with the end token.
  bool crop = false;   ///< Cut longer sentences instead of skipping their pairs.
  int threads = 0;
};

/// What became of some text.
struct CorpusStats {
  struct Side {
    std::uint64_t tokens = 0;
    std::uint64_t unknown = 0;
    std::uint64_t worstLine = 0;  ///< The first with the most unknown tokens.
    std::uint64_t worstCount = 0;
  };

  std::uint64_t pairs = 0;  ///< That were kept.
  std::uint64_t empty = 0;
  std::uint64_t tooLong = 0;
  std::array<Side, 2> sides;

  void addPair(const SentencePair& pair, std::uint64_t line);
  void add(const CorpusStats& later);
  /// "9 sentence pairs, ...; skipped ..."
  std::string describe(const CorpusConfig& config) const;
  /// Warns if a vocabulary fits its text badly, and throws `InputError` if it hardly fits at all.
  void judgeFit(const TextFiles& files, const Vocabularies& vocabularies,
                const Reporter& reporter) const;
};

struct EncodedBlock {
  Records records;
  CorpusStats stats;
};

/// Gives the next blocks, or none at the end. It is called on a thread of its own.
using BlockSupply = std::function<std::vector<TextBlock>(const StopToken&)>;

/// Encodes in parallel, and shows the results to `take` in order, on the calling thread. Pairs that
/// are empty or too long are skipped. Throws `Stopped`, or what the two functions throw.
void encodeBlocks(const BlockSupply& supply, const CorpusConfig& config,
                  const Vocabularies& vocabularies, const StopToken& stop,
                  const std::function<void(EncodedBlock)>& take);

}  // namespace fermata::trainer
