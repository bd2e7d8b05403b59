#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// A batch's rows, grouped by token. With them a GPU sums the embeddings' gradient in a fixed order,
// without atomics. They need no device, so the threads that prefetch batches make them.
namespace fermata::kernels {

/// Some of one token's rows, which `sortedRows` lists from `begin` to `end`.
struct Segment {
  static constexpr int kMostRows = 32;
  static constexpr int kWhole = -1;

  std::int32_t token, begin, end;
  std::int32_t part;  ///< Where its partial sum goes, or `kWhole` if the token has no other rows.
};

/// In a back end's memory.
struct Segments {
  const std::int32_t* sortedRows = nullptr;
  const Segment* segments = nullptr;
  int segmentCount = 0;
  const Segment* joins = nullptr;  ///< For each token with several segments: its range of parts.
  int joinCount = 0;
  int partCount = 0;
};

/// Where `appendSegments` has put them in an array.
struct SegmentOffsets {
  std::size_t sortedRows = 0, segments = 0, joins = 0;
  int segmentCount = 0, joinCount = 0, partCount = 0;

  /// Given the back end's copy of that array.
  Segments in(const std::int32_t* arrays) const;
};

/// `tokens` has one for each row, and may lie in `arrays`. Rows of `kNoToken` are left out.
SegmentOffsets appendSegments(std::span<const std::int32_t> tokens,
                              std::vector<std::int32_t>& arrays);

}  // namespace fermata::kernels
