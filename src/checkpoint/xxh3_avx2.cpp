// Compiles XXH3 a second time, for AVX2.
#include "checkpoint/xxh3_pieces.hpp"

namespace fermata::detail {

XXH64_hash_t xxh3InPiecesWithAvx2(const void* data, size_t size, FillPiece fill,
                                  const void* context) {
  return xxh3InPieces(data, size, fill, context);
}

}  // namespace fermata::detail
