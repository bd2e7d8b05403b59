#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/vocabulary.hpp"

// Pairs of sentences as they lie on disk and wait in memory. A record is the number of units after
// its header, the two lengths, and the tokens. A number below 2¹⁵ is one unit. Any other is two:
// its high bits under a set top bit, then its low 16.
namespace fermata::trainer {

using RecordUnit = std::uint16_t;
using Records = std::vector<RecordUnit>;

/// Both sides end in `Vocabulary::kEnd`.
struct SentencePair {
  std::span<const Token> source;
  std::span<const Token> target;
};

/// A view of one record.
struct PackedPair {
  const RecordUnit* tokens;
  std::uint32_t sourceLength;
  std::uint32_t targetLength;
};

void appendRecord(Records& records, const SentencePair& pair);
/// Adds a view of each record to `pairs`.
void viewRecords(std::span<const RecordUnit> records, std::vector<PackedPair>& pairs);
/// The result points into `tokens`, which it fills.
std::vector<SentencePair> unpack(std::span<const PackedPair> pairs, std::vector<Token>& tokens,
                                 const StopToken& stop);

}  // namespace fermata::trainer
