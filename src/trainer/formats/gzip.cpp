// Reads and writes gzip. zlib can start in the middle of a member only in raw deflate mode, and it
// then doesn't check the trailer. So every member's body is read in that mode, and the trailer is
// checked here.
#include <libdeflate.h>
#define ZLIB_CONST
#include <zlib.h>

#include <new>
#include <vector>

#include "trainer/formats/compression.hpp"

namespace fermata::trainer {
namespace {

class Gzip final : public Decompressor {
 public:
  Gzip(InputFile& input, const RestartPoint& start)
      : input_(input),
        point_(start),
        textOffset_(start.textOffset),
        memberSize_(start.memberSize),
        crc_(start.crc) {
    if (::inflateInit2(&stream_, kRaw) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { ::inflateEnd(&stream_); }

  void seek(const StopToken& stop) {
    if (point_.fileOffset == 0) return;
    input_.seek(point_.fileOffset - (point_.bits > 0 ? 1 : 0));
    if (point_.bits > 0) {
      const auto byte = static_cast<int>(takeNumber(1, stop));
      ::inflatePrime(&stream_, point_.bits, byte >> (8 - point_.bits));
    }
    ::inflateSetDictionary(&stream_, reinterpret_cast<const Bytef*>(point_.window.data()),
                           point_.window.size());
    inMember_ = memberSize_ > 0;
  }

  std::string_view next(const StopToken& stop) override {
    while (true) {
      stop.throwIfStopped();
      if (!inMember_ && !enterMember(stop)) return {};
      if (betweenBlocks() && textOffset_ >= point_.textOffset + kPointSpacing) markRestartPoint();

      const int status = inflateSome(stop);
      const std::string_view text(text_.data(), text_.size() - stream_.avail_out);
      crc_ = ::libdeflate_crc32(crc_, text.data(), text.size());
      memberSize_ += text.size();
      textOffset_ += text.size();
      if (status == Z_STREAM_END) leaveMember(stop);
      if (!text.empty()) return text;
    }
  }

  const RestartPoint& restartPoint() const override { return point_; }

 private:
  static constexpr int kRaw = -15;
  static constexpr int kWithHeader = 31;
  static constexpr std::uint64_t kPointSpacing = 1 << 20;

  /// zlib reports where it has paused: 128 means the end of a header or block, and 64 the last
  /// block.
  bool betweenBlocks() const { return (stream_.data_type & (128 | 64)) == 128; }

  int inflateSome(const StopToken& stop) {
    // With its output full or at a block's end, zlib may produce more text without more input.
    const bool starved = stream_.avail_out > 0 && (stream_.data_type & 128) == 0;
    const std::string_view bytes = input_.peek(stop, starved ? 1 : 0);
    if (starved && bytes.empty()) throw BadCompression("gzip", true);
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    stream_.next_out = reinterpret_cast<Bytef*>(text_.data());
    stream_.avail_out = text_.size();
    const int status = ::inflate(&stream_, Z_BLOCK);
    input_.consume(bytes.size() - stream_.avail_in);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      throw BadCompression("gzip", false);
    }
    if (status == Z_BUF_ERROR) stream_.data_type = 0;
    return status;
  }

  /// Returns false at the end of the file, which may be padded with zeros.
  bool enterMember(const StopToken& stop) {
    while (input_.peek(stop).starts_with('\0')) input_.consume(1);
    if (input_.peek(stop).empty()) return false;
    point_ = {input_.offset(), textOffset_};
    memberSize_ = crc_ = 0;

    ::inflateReset2(&stream_, kWithHeader);
    for (stream_.data_type = 0; !betweenBlocks();) inflateSome(stop);
    ::inflateReset2(&stream_, kRaw);
    stream_.data_type = 0;
    return inMember_ = true;
  }

  void leaveMember(const StopToken& stop) {
    if (takeNumber(4, stop) != crc_ ||
        takeNumber(4, stop) != static_cast<std::uint32_t>(memberSize_)) {
      throw BadCompression("gzip", false);
    }
    inMember_ = false;
  }

  /// Reads a little-endian number of `size` bytes.
  std::uint32_t takeNumber(std::size_t size, const StopToken& stop) {
    const std::string_view bytes = input_.peek(stop, size);
    if (bytes.size() < size) throw BadCompression("gzip", true);
    std::uint32_t number = 0;
    for (std::size_t i = size; i-- > 0;)
      number = number << 8 | static_cast<unsigned char>(bytes[i]);
    input_.consume(size);
    return number;
  }

  void markRestartPoint() {
    point_ = {input_.offset(),           textOffset_, memberSize_, crc_, stream_.data_type & 7,
              std::string(1 << 15, '\0')};
    uInt size = 0;
    ::inflateGetDictionary(&stream_, reinterpret_cast<Bytef*>(point_.window.data()), &size);
    point_.window.resize(size);
  }

  InputFile& input_;
  z_stream stream_{};
  RestartPoint point_;
  std::uint64_t textOffset_;
  std::uint64_t memberSize_;
  std::uint32_t crc_;
  bool inMember_ = false;
  std::vector<char> text_ = std::vector<char>(1 << 18);
};

}  // namespace

std::unique_ptr<Decompressor> readGzip(InputFile& input, const RestartPoint& start,
                                       const StopToken& stop) {
  auto gzip = std::make_unique<Gzip>(input, start);
  gzip->seek(stop);
  return gzip;
}

std::string compressedFor(const Path& file, std::string_view text) {
  if (file.extension() != ".gz") return std::string(text);
  const std::unique_ptr<libdeflate_compressor, decltype(&::libdeflate_free_compressor)> gzip(
      ::libdeflate_alloc_compressor(6), ::libdeflate_free_compressor);
  if (!gzip) throw std::bad_alloc();
  std::string packed(::libdeflate_gzip_compress_bound(gzip.get(), text.size()), '\0');
  packed.resize(::libdeflate_gzip_compress(gzip.get(), text.data(), text.size(), packed.data(),
                                           packed.size()));
  return packed;
}

}  // namespace fermata::trainer
