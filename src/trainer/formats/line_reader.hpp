// This file reads lines of text, compressed or not, and can resume from a saved position.

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/formats/compression.hpp"
#include "trainer/formats/input_file.hpp"

namespace fermata::trainer {

/// A position between two lines of a file, from which another reader can continue.
struct Bookmark {
  RestartPoint point;
  std::uint64_t textOffset = 0;
  std::uint64_t lines = 0;
};

struct LineOptions {
  std::size_t longestLine = 1 << 20;
  bool needsFinalNewline = false;  ///< If set, a last line without a newline throws `CutShort`.
  Bookmark start;
  /// A line that is too long is read to its end, so that the reader can go on after the error.
  bool passesLongLines = false;
  bool checksUtf8 = true;
};

/// Reads UTF-8 text from a file or a stream: plain, gzip or zstd. Only LF ends a line. A CR before
/// the LF and a byte-order mark are dropped. Every error is an `InputError` that names the file.
class LineReader {
 public:
  explicit LineReader(const Path& file, LineOptions options = {});

  /// Reads the next line. At the end of the file, returns false with `line` empty. Throws
  /// `Stopped`.
  bool next(std::string& line, const StopToken& stop);

  const Path& file() const { return file_; }
  /// Returns the number of lines read so far.
  std::uint64_t count() const { return count_; }
  /// Returns the fraction of the file's bytes that has been read.
  double share() const;
  /// Whether `next` would wait for a stream's writer.
  bool isIdle() const { return unread_.empty() && input_.isIdle(); }
  /// Returns the current position. `next` must have been called at least once.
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

/// Removes spaces and tabs at both ends, and replaces each run of spaces by a single space.
void normaliseSpaces(std::string& sentence);

}  // namespace fermata::trainer
