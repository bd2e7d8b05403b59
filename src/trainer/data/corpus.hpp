#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "fermata/log.hpp"
#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

/// Both sides end in `Vocabulary::kEnd`.
struct SentencePair {
  std::span<const Token> source;
  std::span<const Token> target;
};

struct CorpusConfig {
  std::array<Path, 2> files;  ///< Source and target.
  int maxLength = 50;         ///< In tokens, with the end token.
  bool crop = false;          ///< Cut longer sentences instead of skipping their pairs.
  int threads = 0;
};

/// A parallel corpus, as tokens in memory.
class Corpus {
 public:
  /// Reads and encodes all of it, in parallel. Pairs that are empty or too long are skipped and
  /// counted in the log. Throws `InputError` or `Stopped`.
  Corpus(const CorpusConfig& config, const Vocabulary& source, const Vocabulary& target,
         const StopToken& stop, const LogSink& log);
  Corpus(const Corpus&) = delete;
  Corpus& operator=(const Corpus&) = delete;

  std::uint64_t size() const { return pairs_.size(); }
  const SentencePair& operator[](std::uint64_t index) const { return pairs_[index]; }

  /// Of the tokens that training sees, so it doesn't change with line endings or compression.
  const std::string& checksum() const { return checksum_; }

 private:
  // Neither moves its tokens or pairs as it grows, which a stop would have to wait for.
  std::vector<std::vector<Token>> blocks_;
  std::deque<SentencePair> pairs_;
  std::string checksum_;
};

}  // namespace fermata::trainer
