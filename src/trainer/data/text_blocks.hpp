#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/data/pair_reader.hpp"

namespace fermata::trainer {

/// Neighbouring pairs of text: what is hashed, encoded and stored as one. Where blocks end follows
/// from the sentences alone, not from the form of their files.
struct TextBlock {
  static constexpr std::size_t kMostPairs = 256;
  static constexpr std::size_t kMostBytes = 1 << 18;

  std::string text;                  ///< Source and target in turn, each with an LF.
  std::vector<std::uint64_t> lines;  ///< The line of each pair.
  std::uint64_t blank = 0;           ///< Pairs with nothing on either side, which are left out.

  /// Adds pairs until the block is full or has `most`. False if the text ends first.
  bool fill(PairReader& reader, const StopToken& stop, std::size_t most = kMostPairs);
};

/// How far a pass over files has got. Another process can go on from it.
struct ReadPosition {
  std::string stamp;  ///< Of the files. With another, the rest says nothing.
  std::vector<Bookmark> bookmarks;
  std::string checksum;  ///< Of the text so far.
  double share = 0;
  bool complete = false;
};

std::string stampOf(const TextFiles& files);

/// A pass over files, a few milliseconds of work at a time.
class BlockReader {
 public:
  /// `start` must have the files' present stamp.
  BlockReader(const TextFiles& files, const ReadPosition& start)
      : files_(files), reader_(files, start.bookmarks), position_(start) {}

  /// Throws `Stopped`, or `InputError`, also if the files change meanwhile.
  std::vector<TextBlock> next(const StopToken& stop);
  /// Just after what `next` last returned.
  const ReadPosition& position() const { return position_; }

 private:
  TextFiles files_;
  PairReader reader_;
  ReadPosition position_;
};

}  // namespace fermata::trainer
