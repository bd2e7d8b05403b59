#include "checkpoint/chunked_content.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace fermata::detail {

ChunkedContent::ChunkedContent(const FileContent& content) : parts_(content.parts), starts_{0} {
  for (const FileContent::Part& part : parts_) starts_.push_back(starts_.back() + part.size);
}

std::size_t ChunkedContent::sizeOf(std::size_t chunk) const {
  return std::min<std::uint64_t>(kChunkBytes, size() - chunk * kChunkBytes);
}

std::vector<ChunkedContent::Piece> ChunkedContent::piecesOf(std::size_t chunk) const {
  const std::uint64_t begin = chunk * kChunkBytes;
  const std::uint64_t end = begin + sizeOf(chunk);
  std::vector<Piece> pieces;
  std::size_t part = std::ranges::upper_bound(starts_, begin) - starts_.begin() - 1;
  for (; starts_[part] < end; ++part) {
    const std::uint64_t from = std::max(begin, starts_[part]);
    const std::uint64_t to = std::min(end, starts_[part + 1]);
    if (to > from) pieces.push_back({part, from - starts_[part], from - begin, to - from});
  }
  return pieces;
}

const std::byte* ChunkedContent::addressOf(std::size_t chunk) const {
  const std::vector<Piece> pieces = piecesOf(chunk);
  if (pieces.size() != 1) return nullptr;
  const FileContent::Part& part = parts_[pieces[0].part];
  return part.device != nullptr || part.compute ? nullptr : part.data + pieces[0].inPart;
}

void ChunkedContent::fetch(std::size_t chunk, std::byte* buffer) const {
  for (const Piece& piece : piecesOf(chunk)) {
    const FileContent::Part& part = parts_[piece.part];
    if (part.compute) continue;
    const std::byte* bytes = part.data + piece.inPart;
    if (buffer != nullptr) {
      const std::span to(buffer + piece.inChunk, piece.size);
      if (part.device != nullptr) {
        part.device->download(bytes, to);
      } else {
        std::memcpy(to.data(), bytes, to.size());
      }
      bytes = to.data();
    }
    if (part.inspect) part.inspect(piece.inPart, {bytes, piece.size});
  }
}

std::size_t ChunkedContent::chunksNeededBy(std::size_t chunk) const {
  std::size_t needed = 0;
  for (const Piece& piece : piecesOf(chunk)) {
    if (parts_[piece.part].compute)
      needed = chunksIn(starts_[std::min(piece.part + 2, parts_.size())]);
  }
  return needed;
}

const std::string& ChunkedContent::computed(std::size_t part) {
  const std::lock_guard lock(mutex_);
  if (!computed_.contains(part)) computed_[part] = parts_[part].compute();
  if (computed_[part].size() != parts_[part].size)
    throw std::logic_error("a computed part of a file doesn't have the size that it announced");
  return computed_[part];
}

void ChunkedContent::complete(std::size_t chunk, std::byte* buffer) {
  for (const Piece& piece : piecesOf(chunk)) {
    if (parts_[piece.part].compute)
      std::memcpy(buffer + piece.inChunk, &computed(piece.part)[piece.inPart], piece.size);
  }
}

FileContent ChunkedContent::resolved() {
  FileContent content;
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    const FileContent::Part& given = parts_[part];
    given.compute ? content.append(computed(part))
                  : content.append(Bytes(given.data, given.size), given.device);
  }
  return content;
}

}  // namespace fermata::detail
