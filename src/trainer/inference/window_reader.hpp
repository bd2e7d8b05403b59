// Reads the input of `decode` or `score` one window of lines at a time.

#pragma once

#include <optional>
#include <vector>

#include "trainer/data/text_blocks.hpp"

namespace fermata::trainer {

/// It throws the same errors as `PairReader`.
class WindowReader {
 public:
  /// With `sourcesOnly`, the one file has a source in each line, and the targets are empty.
  WindowReader(TextFiles files, bool sourcesOnly, std::size_t windowSize);

  /// Goes on after the first `lines` lines, which an earlier reader had read at `position`. If the
  /// files' stamp has changed since, it reads those lines again. If they have changed too, it stays
  /// at the start, and returns false.
  bool resumeAt(const ReadPosition& position, std::uint64_t lines, const StopToken& stop);
  /// Returns no lines at the end. A window ends early if a stream pauses, since its writer may be
  /// waiting for the answer.
  std::vector<TextPair> next(const StopToken& stop);

  /// These two describe the end of the last window.
  const ReadPosition& position() const { return position_; }
  std::uint64_t lines() const { return lines_; }

 private:
  void open(const ReadPosition& start, std::uint64_t lines);
  bool nextLine(TextPair& pair, const StopToken& stop);

  TextFiles files_;
  bool sourcesOnly_;
  std::size_t windowSize_;
  std::optional<LineReader> sources_;
  std::optional<PairReader> pairs_;
  ReadPosition position_;
  std::uint64_t lines_ = 0;
};

}  // namespace fermata::trainer
