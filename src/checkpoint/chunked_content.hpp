// Cuts the content of a file into chunks, which may each span several of its parts.

#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "checkpoint/chunks.hpp"
#include "fermata/file_content.hpp"

namespace fermata::detail {

/// It borrows the content, and serves one write of it. Any thread may call it.
class ChunkedContent {
 public:
  explicit ChunkedContent(const FileContent& content);

  std::uint64_t size() const { return starts_.back(); }
  std::size_t chunks() const { return chunksIn(size()); }
  std::size_t sizeOf(std::size_t chunk) const;

  /// Returns the chunk's address if all of it lies in one piece of the host's memory, or else null.
  const std::byte* addressOf(std::size_t chunk) const;
  /// Copies the chunk to `buffer`, except for its computed parts, and shows it to the inspectors.
  /// For a chunk that has an address, `buffer` may be null.
  void fetch(std::size_t chunk, std::byte* buffer) const;
  /// Returns how many of the file's first chunks must have been fetched before `complete`.
  std::size_t chunksNeededBy(std::size_t chunk) const;
  /// Fills in the computed parts.
  void complete(std::size_t chunk, std::byte* buffer);

  /// Returns the content without its inspectors, and with text in place of each computed part. All
  /// chunks must have been fetched.
  FileContent resolved();

 private:
  /// The bytes that a part and a chunk have in common.
  struct Piece {
    std::size_t part;
    std::uint64_t inPart;
    std::size_t inChunk;
    std::size_t size;
  };

  std::vector<Piece> piecesOf(std::size_t chunk) const;
  const std::string& computed(std::size_t part);

  const std::vector<FileContent::Part>& parts_;
  std::vector<std::uint64_t> starts_;  // The offset of each part, and then the file's size.
  std::mutex mutex_;
  std::map<std::size_t, std::string> computed_;
};

}  // namespace fermata::detail
