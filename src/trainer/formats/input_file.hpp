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

/// Input that ends too early, as it does when its writer is killed.
class CutShort : public InputError {
 public:
  using InputError::InputError;
};

/// A failure of the system, which says nothing about the content.
class Unreadable : public InputError {
 public:
  using InputError::InputError;
};

/// "file:line: what"
std::string placed(const Path& file, std::uint64_t line, std::string_view what);
InputError errorAt(const Path& file, std::uint64_t line, std::string_view what);

/// "stdin" or "-".
bool isStandardInput(const Path& file);
/// A pipe or a device: what can be read only once. Standard input may be either that or a file.
bool isStream(const Path& file);

/// Throws `InputError` unless `file` is a regular file that can be read.
void requireReadableFile(const Path& file);
/// The path, size, mtime and ctime of such a file. While they stay the same, so does its content.
std::string stampOf(const Path& file);

/// The bytes of a file or a stream. Failures are `InputError`s, and waits throw `Stopped`.
class InputFile {
 public:
  explicit InputFile(Path file);

  /// The bytes not yet consumed: at least `least`, which must be small, except at the end.
  std::string_view peek(const StopToken& stop, std::size_t least = 1);
  void consume(std::size_t count) { unread_.remove_prefix(count); }

  /// Of the next byte to be consumed.
  std::uint64_t offset() const { return end_ - unread_.size(); }
  /// 0 for a stream.
  std::uint64_t size() const { return size_; }
  /// Not for a stream.
  void seek(std::uint64_t offset);
  /// Whether a stream has had nothing more to give for a moment.
  bool isIdle() const;

 private:
  Path file_;
  Descriptor descriptor_;
  std::optional<std::uint64_t> start_;  // Of a file on standard input, whose position is shared.
  std::uint64_t size_ = 0;
  std::uint64_t end_ = 0;  // The offset after `unread_`.
  bool ended_ = false;
  std::vector<char> buffer_;
  std::string_view unread_;
};

}  // namespace fermata::trainer
