#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/formats/compression.hpp"
#include "trainer/formats/input_file.hpp"

namespace fermata::trainer {

/// A place between two lines of a file.
struct Bookmark {
  RestartPoint point;
  std::uint64_t textOffset = 0;
  std::uint64_t lines = 0;
};

struct LineOptions {
  std::size_t longestLine = 1 << 20;
  bool needsFinalNewline = false;  ///< Without one, the last line is `CutShort`.
  Bookmark start;
};

/// Reads UTF-8 text from a file or a stream: plain, gzip or zstd. Only LF ends a line; a CR before
/// it and a byte-order mark are dropped. Every fault is an `InputError` that names the file.
class LineReader {
 public:
  explicit LineReader(const Path& file, LineOptions options = {});

  /// False, with `line` empty, at the end of the file. Throws `Stopped`.
  bool next(std::string& line, const StopToken& stop);

  const Path& file() const { return file_; }
  /// The lines read so far.
  std::uint64_t count() const { return count_; }
  /// Of a file's bytes, the share that has been read.
  double share() const;
  /// Whether `next` would wait for a stream's writer.
  bool isIdle() const { return unread_.empty() && input_.isIdle(); }
  /// Only after a call of `next`.
  Bookmark bookmark() const { return {text_->restartPoint(), end_ - unread_.size(), count_}; }

 private:
  void open(const StopToken& stop);
  bool refill(const StopToken& stop);
  void clean(std::string& line) const;

  Path file_;
  LineOptions options_;
  InputFile input_;
  std::unique_ptr<Decompressor> text_;
  std::string_view unread_;
  std::uint64_t end_;  // The offset in the text after `unread_`.
  std::uint64_t count_;
};

/// Drops blanks at both ends, and makes each run of spaces one.
void tidySpaces(std::string& sentence);

}  // namespace fermata::trainer
