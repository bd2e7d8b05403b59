#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "trainer/formats/line_reader.hpp"

namespace fermata::trainer {

using TextPair = std::array<std::string, 2>;

/// Where parallel text is: in a source and a target file, or in one with a tab between the two.
struct TextFiles {
  std::vector<Path> paths;

  const Path& ofSide(std::size_t side) const { return paths[side % paths.size()]; }
  bool isStream() const;
  /// "'a' and 'b'"
  std::string describe() const;
};

/// Reads pairs of sentences, without stray spaces. It fails as `LineReader` does.
class PairReader {
 public:
  /// `start` is empty, or from `bookmarks`.
  explicit PairReader(const TextFiles& files, const std::vector<Bookmark>& start = {},
                      bool needsFinalNewline = false);

  /// False at the end. Blank lines after the end of the other file are passed over.
  bool next(TextPair& pair, const StopToken& stop);

  /// The number of the line last read.
  std::uint64_t line() const { return readers_.front().count(); }
  double share() const { return readers_.front().share(); }
  bool isIdle() const { return readers_.front().isIdle(); }
  std::vector<Bookmark> bookmarks() const;

 private:
  bool nextFields(TextPair& pair, const StopToken& stop);
  bool nextLines(TextPair& pair, const StopToken& stop);

  std::deque<LineReader> readers_;
};

}  // namespace fermata::trainer
