// This file reads sentence pairs from parallel text.

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "trainer/formats/line_reader.hpp"

namespace fermata::trainer {

using TextPair = std::array<std::string, 2>;

/// The files of a parallel text: either a source and a target file, or one tab-separated file.
struct TextFiles {
  std::vector<Path> paths;

  const Path& ofSide(std::size_t side) const { return paths[side % paths.size()]; }
  bool isStream() const;
  /// Returns the quoted file names for a message, such as "'a' and 'b'".
  std::string describe() const;
};

/// Reads sentence pairs, and removes extra spaces. It throws the same errors as `LineReader`.
class PairReader {
 public:
  /// `start` is either empty, or a result of `bookmarks`.
  explicit PairReader(const TextFiles& files, const std::vector<Bookmark>& start = {},
                      bool needsFinalNewline = false);

  /// Returns false at the end. Blank lines after the end of the other file are skipped.
  bool next(TextPair& pair, const StopToken& stop);

  /// Returns the number of the line that was read last.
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
