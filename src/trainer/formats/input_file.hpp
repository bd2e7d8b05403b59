// Reads the bytes of a file, a pipe or standard input, in a way that a stop can interrupt.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

/// Thrown for input that ends too early, as it does when its writer is killed.
class CutShort : public InputError {
 public:
  using InputError::InputError;
};

/// Thrown for a line that can't be used. Its reader has passed the line, and can go on.
class BadLine : public InputError {
 public:
  BadLine(const Path& file, std::uint64_t line, std::string_view what);
};

/// Thrown when the system fails to read the input, which says nothing about its content.
class Unreadable : public InputError {
 public:
  using InputError::InputError;
};

/// Formats a message as "file:line: what".
std::string placed(const Path& file, std::uint64_t line, std::string_view what);
InputError errorAt(const Path& file, std::uint64_t line, std::string_view what);

/// Whether `file` is "stdin" or "-".
bool isStandardInput(const Path& file);
/// Whether `file` is a pipe or a device, which can be read only once. Standard input may be either
/// a stream or a regular file.
bool isStream(const Path& file);

/// Throws `InputError` unless `file` is a regular file that can be read.
void requireReadableFile(const Path& file);
/// Returns a text made from a regular file's path, size, mtime and ctime. While it stays the same,
/// so does the file's content.
std::string stampOf(const Path& file);

/// A buffered file or stream. A failure throws `InputError`, and a wait throws `Stopped` at a stop.
class InputFile {
 public:
  explicit InputFile(Path file);

  /// Returns the bytes not yet consumed. Except at the end of the file, there are at least `least`
  /// of them, which must be a small number.
  std::string_view peek(const StopToken& stop, std::size_t least = 1);
  void consume(std::size_t count) { unread_.remove_prefix(count); }

  /// Returns the offset of the next byte to be consumed.
  std::uint64_t offset() const { return end_ - unread_.size(); }
  /// Returns the size of the file, or 0 for a stream.
  std::uint64_t size() const { return size_; }
  /// It must not be called for a stream.
  void seek(std::uint64_t offset);
  /// Whether a stream has had no new data for a moment.
  bool isIdle() const;

 private:
  Path file_;
  Descriptor descriptor_;
  // The first offset of a file on standard input. Other processes share its position.
  std::optional<std::uint64_t> start_;
  std::uint64_t size_ = 0;
  std::uint64_t end_ = 0;  // The offset after `unread_`.
  bool ended_ = false;
  std::vector<char> buffer_;
  std::string_view unread_;
};

}  // namespace fermata::trainer
