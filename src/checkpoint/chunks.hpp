// Computes the checksum of a file from those of its chunks, which threads can hash in any order.

#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "fermata/file_system.hpp"

namespace fermata::detail {

/// This size is part of the stored format.
inline constexpr std::size_t kChunkBytes = std::size_t{2} << 20;

/// Even an empty file has one chunk.
inline std::size_t chunksIn(std::uint64_t bytes) {
  return bytes == 0 ? 1 : (bytes + kChunkBytes - 1) / kChunkBytes;
}

/// If there is a `fill`, it is asked for each small piece of the chunk just before that is hashed.
using Fill = std::function<void(std::size_t offset, std::size_t size)>;
std::uint64_t hashOfChunk(Bytes chunk, const Fill& fill = {});
/// A file of one chunk gets its plain `Checksum`. A longer one gets "2M:" and the `Checksum` of its
/// chunks' hashes, each as eight little-endian bytes.
std::string checksumOfChunks(std::span<const std::uint64_t> hashes);

enum class ChecksumKind { None, Plain, Chunks };
ChecksumKind kindOf(const std::string& checksum);

}  // namespace fermata::detail
