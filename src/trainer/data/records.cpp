#include "trainer/data/records.hpp"

#include <algorithm>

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
  putNumber(records, unitsOf(pair.source) + unitsOf(pair.target));
  putNumber(records, pair.source.size());
  putNumber(records, pair.target.size());
  for (const Token token : pair.source) putNumber(records, token);
  for (const Token token : pair.target) putNumber(records, token);
}

void viewRecords(std::span<const RecordUnit> records, std::vector<PackedPair>& pairs) {
  for (const RecordUnit* unit = records.data(); unit < records.data() + records.size();) {
    const std::uint32_t units = takeNumber(unit);
    const std::uint32_t sourceLength = takeNumber(unit);
    const std::uint32_t targetLength = takeNumber(unit);
    pairs.push_back({unit, sourceLength, targetLength});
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
    const RecordUnit* unit = pair.tokens;
    for (Token& token : both) token = static_cast<Token>(takeNumber(unit));
    sentences.push_back({both.first(pair.sourceLength), both.last(pair.targetLength)});
    rest = rest.subspan(both.size());
  }
  return sentences;
}

}  // namespace fermata::trainer
