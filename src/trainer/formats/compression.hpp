// Decompresses gzip and zstd input from positions that can be saved, and compresses gzip output.

#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "trainer/formats/input_file.hpp"

namespace fermata::trainer {

/// A position in a file from which another process can resume decompressing.
struct RestartPoint {
  std::uint64_t fileOffset = 0;
  std::uint64_t textOffset = 0;

  /// The fields below describe a position inside a gzip member, where `memberSize` is above 0.
  std::uint64_t memberSize = 0;  ///< The size of the member's text so far.
  std::uint32_t crc = 0;         ///< The CRC of that text.
  int bits = 0;                  ///< The number of unread bits in the byte before `fileOffset`.
  std::string window;            ///< The last 32 KiB of text.
};

/// Thrown for compressed data that is damaged or cut short. `LineReader` catches it, and adds the
/// file and line.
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

  /// Returns more text, which is valid until the next call. It is empty at the end. Throws
  /// `BadCompression`, or what the input throws.
  virtual std::string_view next(const StopToken& stop) = 0;
  /// Returns the last restart point at or before the start of the text that `next` returned.
  virtual const RestartPoint& restartPoint() const = 0;
};

/// Both functions seek to `start`, unless that is the beginning of the file.
std::unique_ptr<Decompressor> readGzip(InputFile& input, const RestartPoint& start,
                                       const StopToken& stop);
std::unique_ptr<Decompressor> readZstd(InputFile& input, const RestartPoint& start);

/// Returns `text` as it is to be stored in `file`: as a gzip member if the name ends in .gz.
std::string compressedFor(const Path& file, std::string_view text);

}  // namespace fermata::trainer
