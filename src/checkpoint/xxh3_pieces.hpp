// Computes XXH3 while the bytes arrive. Each file that includes this gets its own copy, compiled
// for that file's instructions. So it must include no C++ header, whose functions files would
// share.

#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace fermata::detail {

/// Fills in `size` bytes at `offset`.
using FillPiece = void (*)(const void* context, size_t offset, size_t size);

/// Each piece is hashed while it is still in the processor's second cache.
static inline XXH64_hash_t xxh3InPieces(const void* data, size_t size, FillPiece fill,
                                        const void* context) {
  if (fill == nullptr) return XXH3_64bits(data, size);
  constexpr size_t kCachedPiece = size_t{128} << 10;
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (size_t done = 0; done < size; done += kCachedPiece) {
    const size_t piece = size - done < kCachedPiece ? size - done : kCachedPiece;
    fill(context, done, piece);
    XXH3_64bits_update(&state, static_cast<const char*>(data) + done, piece);
  }
  return XXH3_64bits_digest(&state);
}

XXH64_hash_t xxh3InPiecesWithAvx2(const void* data, size_t size, FillPiece fill,
                                  const void* context);

}  // namespace fermata::detail
