#include <zstd.h>

#include <new>
#include <vector>

#include "trainer/formats/compression.hpp"

namespace fermata::trainer {
namespace {

/// Decompresses zstd. Reading can restart only at the boundary between two frames.
class Zstd final : public Decompressor {
 public:
  Zstd(InputFile& input, const RestartPoint& start)
      : input_(input), point_(start), textOffset_(start.textOffset) {
    if (!context_) throw std::bad_alloc();
    // Also accept the output of `zstd --long`. Only as much memory is used as the file needs.
    ::ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                             ::ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    if (start.fileOffset > 0) input_.seek(start.fileOffset);
  }

  std::string_view next(const StopToken& stop) override {
    while (true) {
      stop.throwIfStopped();
      if (!inFrame_) point_ = {input_.offset(), textOffset_};
      const bool starved = !inFrame_ || !filled_;
      const std::string_view bytes = input_.peek(stop, starved ? 1 : 0);
      if (starved && bytes.empty()) {
        if (inFrame_) throw BadCompression("zstd", true);
        return {};
      }
      ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
      ZSTD_outBuffer out{text_.data(), text_.size(), 0};
      const std::size_t status = ::ZSTD_decompressStream(context_.get(), &out, &in);
      if (::ZSTD_isError(status) != 0) throw BadCompression("zstd", false);
      input_.consume(in.pos);
      inFrame_ = status != 0;
      filled_ = out.pos == out.size;
      textOffset_ += out.pos;
      if (out.pos > 0) return {text_.data(), out.pos};
    }
  }

  const RestartPoint& restartPoint() const override { return point_; }

 private:
  InputFile& input_;
  std::unique_ptr<ZSTD_DCtx, decltype(&::ZSTD_freeDCtx)> context_{::ZSTD_createDCtx(),
                                                                  ::ZSTD_freeDCtx};
  RestartPoint point_;
  std::uint64_t textOffset_;
  bool inFrame_ = false;
  // If the last call filled `text_`, more output may come without more input.
  bool filled_ = false;
  std::vector<char> text_ = std::vector<char>(::ZSTD_DStreamOutSize());
};

}  // namespace

std::unique_ptr<Decompressor> readZstd(InputFile& input, const RestartPoint& start) {
  return std::make_unique<Zstd>(input, start);
}

}  // namespace fermata::trainer
