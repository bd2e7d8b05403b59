#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "trainer/formats/input_file.hpp"

namespace fermata::trainer {

/// A place in a file from which another process can decompress.
struct RestartPoint {
  std::uint64_t fileOffset = 0;
  std::uint64_t textOffset = 0;

  /// For a place inside a gzip member, where `memberSize` is above 0.
  std::uint64_t memberSize = 0;  ///< The text so far.
  std::uint32_t crc = 0;         ///< Of that.
  int bits = 0;                  ///< Of the byte before `fileOffset`, that are still unread.
  std::string window;            ///< The last 32 KiB of text.
};

/// `LineReader` catches it, and adds the file and line.
struct BadCompression : std::runtime_error {
  BadCompression(const std::string& format, bool isCut)
      : std::runtime_error("the " + format + (isCut ? " data is cut short" : " data is damaged")),
        cut(isCut) {}

  bool cut;
};

/// Turns the bytes of an input, which it borrows, into text.
class Decompressor {
 public:
  virtual ~Decompressor() = default;

  /// Valid until the next call, and empty at the end. Throws `BadCompression`, or as the input
  /// does.
  virtual std::string_view next(const StopToken& stop) = 0;
  /// The last one at or before the start of what `next` returned.
  virtual const RestartPoint& restartPoint() const = 0;
};

/// Each seeks to `start`, unless that is the beginning.
std::unique_ptr<Decompressor> readGzip(InputFile& input, const RestartPoint& start,
                                       const StopToken& stop);
std::unique_ptr<Decompressor> readZstd(InputFile& input, const RestartPoint& start);

/// Returns `text` as it is to be stored in `file`: as a gzip member if the name ends in .gz.
std::string compressedFor(const Path& file, std::string_view text);

}  // namespace fermata::trainer
