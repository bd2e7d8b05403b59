// This file defines the compact form in which sentence pairs are stored on disk and in memory.
//
// A record is a sequence of 16-bit units. It holds the number of units after its header, the two
// lengths, and the tokens. A number below 2¹⁵ takes one unit. A larger one takes two: first its
// high bits with the top bit set, then its low 16 bits.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/vocabulary.hpp"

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
/// Decodes `pairs` into `tokens`. The result points into `tokens`.
std::vector<SentencePair> unpack(std::span<const PackedPair> pairs, std::vector<Token>& tokens,
                                 const StopToken& stop);

}  // namespace fermata::trainer
