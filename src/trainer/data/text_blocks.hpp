// This file reads parallel text in blocks, so that a pass over it can stop and resume.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/data/pair_reader.hpp"

namespace fermata::trainer {

/// Consecutive sentence pairs that are hashed, encoded and stored together. Where a block ends
/// depends only on the sentences, not on the format of their files.
struct TextBlock {
  static constexpr std::size_t kMaxPairs = 256;
  static constexpr std::size_t kMaxBytes = 1 << 18;

  /// For each pair, its source, its target and any columns. Each ends with an LF.
  std::string text;
  std::vector<std::uint64_t> lines;  ///< The line number of each pair.
  std::uint64_t blank = 0;  ///< The number of pairs left out because both sides were empty.
  std::uint64_t bad = 0;    ///< The number of pairs left out because they can't be read.

  /// Adds pairs until the block is full or has `most` pairs. Returns false if the text ends first.
  bool fill(PairReader& reader, const StopToken& stop, std::size_t most = kMaxPairs);
};

/// Records how far a pass over the files has got, so that another process can continue from there.
struct ReadPosition {
  std::string stamp;  ///< The files' stamp. If it changes, the other fields are invalid.
  std::vector<Bookmark> bookmarks;
  std::string checksum;  ///< The checksum of the text that has been read so far.
  double share = 0;
  bool complete = false;
};

std::string stampOf(const TextFiles& files);

/// Makes one pass over the files, a few milliseconds of work at a time.
class BlockReader {
 public:
  /// `start` must have the files' current stamp.
  BlockReader(const TextFiles& files, const ReadPosition& start)
      : files_(files), reader_(files, start.bookmarks), position_(start) {}

  /// Returns the next blocks. Throws `Stopped`, or `InputError` if the text is bad or the files
  /// change during the pass.
  std::vector<TextBlock> next(const StopToken& stop);
  /// Returns the position just after the blocks that `next` returned last.
  const ReadPosition& position() const { return position_; }

 private:
  TextFiles files_;
  PairReader reader_;
  ReadPosition position_;
};

}  // namespace fermata::trainer
