// This file defines the compact form in which sentence pairs are stored on disk and in memory.
//
// A record is a sequence of 16-bit units. It holds the number of units after its header, the two
// lengths, the tokens, and any annotations. A number below 2¹⁵ takes one unit. A larger one takes
// two: first its high bits with the top bit set, then its low 16 bits.

#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "trainer/data/annotations.hpp"
#include "trainer/data/vocabulary.hpp"

namespace fermata::trainer {

using RecordUnit = std::uint16_t;
using Records = std::vector<RecordUnit>;

/// Each side ends in its vocabulary's end token.
struct SentencePair {
  std::span<const Token> source;
  std::span<const Token> target;
  std::span<const RecordUnit> annotations;  ///< They are in the form of `packAnnotations`.
};

/// A view of one record.
struct PackedPair {
  const RecordUnit* record;
  std::uint32_t sourceLength;
  std::uint32_t targetLength;
};

void appendRecord(Records& records, const SentencePair& pair);
/// The packed form is the number of links, the links, the number of weights, and two units for each
/// weight. It is empty if there are no links and no weights.
Records packAnnotations(const Annotations& annotations);
Annotations unpackAnnotations(std::span<const RecordUnit> packed);
/// Adds a view of each record to `pairs`.
void viewRecords(std::span<const RecordUnit> records, std::vector<PackedPair>& pairs);
/// Decodes `pairs` into `tokens`. The result points into `tokens`.
std::vector<SentencePair> unpack(std::span<const PackedPair> pairs, std::vector<Token>& tokens,
                                 const StopToken& stop);

}  // namespace fermata::trainer
