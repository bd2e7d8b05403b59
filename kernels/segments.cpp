#include "kernels/segments.hpp"

#include <algorithm>

#include "kernels/operations.hpp"

namespace fermata::kernels {

Segments SegmentOffsets::in(const std::int32_t* arrays) const {
  const auto at = [&](std::size_t offset) {
    return reinterpret_cast<const Segment*>(arrays + offset);
  };
  return {arrays + sortedRows, at(segments), segmentCount, at(joins), joinCount, partCount};
}

SegmentOffsets appendSegments(std::span<const std::int32_t> tokens,
                              std::vector<std::int32_t>& arrays) {
  // A key has the token in its high half, and the row in its low half.
  std::vector<std::int64_t> keys;
  keys.reserve(tokens.size());
  for (std::int64_t row = 0; row < std::ssize(tokens); ++row) {
    if (tokens[row] != kNoToken) keys.push_back(std::int64_t{tokens[row]} << 32 | row);
  }
  std::sort(keys.begin(), keys.end());
  const auto tokenAt = [&](int i) { return static_cast<std::int32_t>(keys[i] >> 32); };

  SegmentOffsets offsets{.sortedRows = arrays.size()};
  for (const std::int64_t key : keys) arrays.push_back(static_cast<std::int32_t>(key));

  offsets.segments = arrays.size();
  std::vector<std::int32_t> joins;
  const int count = static_cast<int>(keys.size());
  for (int begin = 0, end = 0; begin < count; begin = end) {
    const std::int32_t token = tokenAt(begin);
    while (end < count && tokenAt(end) == token) ++end;
    const bool whole = end - begin <= Segment::kMaxRows;
    const int firstPart = offsets.partCount;
    for (int first = begin; first < end; first += Segment::kMaxRows) {
      arrays.insert(arrays.end(), {token, first, std::min(end, first + Segment::kMaxRows),
                                   whole ? Segment::kWhole : offsets.partCount++});
      ++offsets.segmentCount;
    }
    if (whole) continue;
    joins.insert(joins.end(), {token, firstPart, offsets.partCount, Segment::kWhole});
    ++offsets.joinCount;
  }
  offsets.joins = arrays.size();
  arrays.insert(arrays.end(), joins.begin(), joins.end());
  return offsets;
}

}  // namespace fermata::kernels
