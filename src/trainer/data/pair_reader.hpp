// This file reads sentence pairs from parallel text.

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "trainer/formats/line_reader.hpp"

namespace fermata::trainer {

using TextPair = std::array<std::string, 2>;

/// A line of text for each pair, beside its sentences: a file of its own, or a tab-separated field.
struct Column {
  Path file;      ///< It is empty for a field.
  int field = 0;  ///< It counts from 0.
};

/// The files of a parallel text: either a source and a target file, or one tab-separated file.
struct TextFiles {
  std::vector<Path> paths;
  std::optional<Column> alignments, weights;
  bool skipsBadLines = false;

  const Path& ofSide(std::size_t side) const { return paths[side % paths.size()]; }
  const Path& ofColumn(const Column& column) const {
    return column.file.empty() ? paths[0] : column.file;
  }
  /// Returns the alignments and the weights, in that order, as far as the text has them.
  std::vector<Column> columns() const;
  /// Returns `paths`, and then the files of the columns.
  std::vector<Path> all() const;
  /// Returns the number of fields in a tab-separated line.
  int fields() const;
  bool isStream() const;
  /// Returns the quoted file names for a message, such as "'a' and 'b'".
  std::string describe() const;
};

/// Reads sentence pairs, and removes extra spaces. It throws the same errors as `LineReader`.
class PairReader {
 public:
  /// `start` is either empty, or a result of `bookmarks`.
  explicit PairReader(TextFiles files, const std::vector<Bookmark>& start = {},
                      bool needsFinalNewline = false);

  /// Returns false at the end. Blank lines after the end of another file are skipped. After a
  /// `BadLine`, all files are past that pair.
  bool next(TextPair& pair, const StopToken& stop);
  /// Works like `next`, for training text: it obeys `TextFiles::skipsBadLines`, and adds the
  /// skipped pairs to `bad`.
  bool nextGood(TextPair& pair, std::uint64_t& bad, const StopToken& stop);
  /// Returns the last pair's text for each of `TextFiles::columns`.
  const std::vector<std::string>& columns() const { return columns_; }
  /// Returns the number of the line that was read last.
  std::uint64_t line() const { return readers_.front().count(); }
  double share() const { return readers_.front().share(); }
  bool isIdle() const { return readers_.front().isIdle(); }
  std::vector<Bookmark> bookmarks() const;

 private:
  bool nextLines(const StopToken& stop);
  void requireEndOf(std::size_t longer, std::size_t shorter, const StopToken& stop);
  void splitFields(TextPair& pair);

  TextFiles files_;
  std::vector<Column> places_;  // Where each of `columns_` comes from.
  int fields_;
  std::deque<LineReader> readers_;
  std::vector<std::string> lines_;  // The last line of each reader.
  std::vector<std::string> columns_;
};

/// Returns the error for a bad line of training text, which says how to skip such lines.
InputError withAdviceToSkip(const BadLine& error);

}  // namespace fermata::trainer
