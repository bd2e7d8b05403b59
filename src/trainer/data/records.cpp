#include "trainer/data/records.hpp"

#include <algorithm>
#include <bit>

namespace fermata::trainer {
namespace {

constexpr std::uint32_t kTwoUnits = 1U << 15;

void putNumber(Records& records, std::uint32_t number) {
  if (number >= kTwoUnits) records.push_back(static_cast<RecordUnit>(kTwoUnits | number >> 16));
  records.push_back(static_cast<RecordUnit>(number));
}

std::uint32_t takeNumber(const RecordUnit*& unit) {
  const std::uint32_t first = *unit++;
  return first < kTwoUnits ? first : (first - kTwoUnits) << 16 | *unit++;
}

}  // namespace

void appendRecord(Records& records, const SentencePair& pair) {
  const auto unitsOf = [](std::span<const Token> tokens) {
    return tokens.size() + std::count_if(tokens.begin(), tokens.end(),
                                         [](std::uint32_t token) { return token >= kTwoUnits; });
  };
  putNumber(records, unitsOf(pair.source) + unitsOf(pair.target) + pair.annotations.size());
  putNumber(records, pair.source.size());
  putNumber(records, pair.target.size());
  for (const Token token : pair.source) putNumber(records, token);
  for (const Token token : pair.target) putNumber(records, token);
  records.insert(records.end(), pair.annotations.begin(), pair.annotations.end());
}

Records packAnnotations(const Annotations& annotations) {
  Records packed;
  if (annotations.links.empty() && annotations.weights.empty()) return packed;
  putNumber(packed, annotations.links.size());
  for (const WordLink& link : annotations.links) {
    putNumber(packed, link.source);
    putNumber(packed, link.target);
  }
  putNumber(packed, annotations.weights.size());
  for (const float weight : annotations.weights) {
    const auto halves = std::bit_cast<std::array<RecordUnit, 2>>(weight);
    packed.insert(packed.end(), halves.begin(), halves.end());
  }
  return packed;
}

Annotations unpackAnnotations(std::span<const RecordUnit> packed) {
  Annotations annotations;
  if (packed.empty()) return annotations;
  const RecordUnit* unit = packed.data();
  annotations.links.resize(takeNumber(unit));
  for (WordLink& link : annotations.links) {
    link.source = static_cast<std::int32_t>(takeNumber(unit));
    link.target = static_cast<std::int32_t>(takeNumber(unit));
  }
  annotations.weights.resize(takeNumber(unit));
  for (float& weight : annotations.weights) {
    weight = std::bit_cast<float>(std::array{unit[0], unit[1]});
    unit += 2;
  }
  return annotations;
}

void viewRecords(std::span<const RecordUnit> records, std::vector<PackedPair>& pairs) {
  for (const RecordUnit* unit = records.data(); unit < records.data() + records.size();) {
    const RecordUnit* record = unit;
    const std::uint32_t units = takeNumber(unit);
    const std::uint32_t sourceLength = takeNumber(unit);
    const std::uint32_t targetLength = takeNumber(unit);
    pairs.push_back({record, sourceLength, targetLength});
    unit += units;
  }
}

std::vector<SentencePair> unpack(std::span<const PackedPair> pairs, std::vector<Token>& tokens,
                                 const StopToken& stop) {
  std::size_t total = 0;
  for (const PackedPair& pair : pairs) total += pair.sourceLength + pair.targetLength;
  tokens.resize(total);

  std::vector<SentencePair> sentences;
  sentences.reserve(pairs.size());
  std::span<Token> rest = tokens;
  for (const PackedPair& pair : pairs) {
    stop.throwIfStopped();
    const std::span<Token> both = rest.first(pair.sourceLength + pair.targetLength);
    const RecordUnit* unit = pair.record;
    const std::uint32_t units = takeNumber(unit);
    takeNumber(unit);  // The view has the two lengths already.
    takeNumber(unit);
    const RecordUnit* end = unit + units;
    for (Token& token : both) token = static_cast<Token>(takeNumber(unit));
    sentences.push_back({both.first(pair.sourceLength), both.last(pair.targetLength), {unit, end}});
    rest = rest.subspan(both.size());
  }
  return sentences;
}

}  // namespace fermata::trainer
