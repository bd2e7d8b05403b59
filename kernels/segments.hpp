// This file groups a batch's rows by token. The groups let a GPU sum the embeddings' gradient in a
// fixed order, without atomics. Making them needs no device, so the prefetching threads do it.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace fermata::kernels {

/// Some of one token's rows, which `sortedRows` lists from `begin` to `end`.
struct Segment {
  static constexpr int kMaxRows = 32;
  static constexpr int kWhole = -1;

  std::int32_t token, begin, end;
  std::int32_t part;  ///< Where its partial sum goes, or `kWhole` if the token has no other rows.
};

/// All the segments of one side of a micro-batch, in a back end's memory.
struct Segments {
  const std::int32_t* sortedRows = nullptr;
  const Segment* segments = nullptr;
  int segmentCount = 0;
  const Segment* joins = nullptr;  ///< The range of parts of each token that has several segments.
  int joinCount = 0;
  int partCount = 0;
};

/// Says where `appendSegments` has put the segments in an array.
struct SegmentOffsets {
  std::size_t sortedRows = 0, segments = 0, joins = 0;
  int segmentCount = 0, joinCount = 0, partCount = 0;

  /// Returns the segments, given the back end's copy of that array.
  Segments in(const std::int32_t* arrays) const;
};

/// Appends the segments of `tokens` to `arrays`. `tokens` has one token for each row, and may point
/// into `arrays`. Rows with `kNoToken` are left out.
SegmentOffsets appendSegments(std::span<const std::int32_t> tokens,
                              std::vector<std::int32_t>& arrays);

}  // namespace fermata::kernels
