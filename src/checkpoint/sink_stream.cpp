#include "checkpoint/sink_stream.hpp"

#include <exception>
#include <ostream>
#include <streambuf>
#include <vector>

namespace fermata::detail {
namespace {

/// If the sink fails, this buffer keeps the error and silently discards all later data. A
/// serializer that saw the error might swallow it, or meet it again in a destructor and end the
/// process.
class SinkBuffer final : public std::streambuf {
 public:
  explicit SinkBuffer(ByteSink& sink) : sink_(sink) { drain(); }

  void finish() {
    drain();
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void pass(const char* data, std::streamsize count) noexcept {
    passed_ += count;
    try {
      if (!error_) sink_.append(bytesOf({data, static_cast<std::size_t>(count)}));
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  void drain() {
    pass(pbase(), pptr() - pbase());
    setp(buffer_.data(), buffer_.data() + buffer_.size());
  }

  int_type overflow(int_type character) override {
    drain();
    if (traits_type::eq_int_type(character, traits_type::eof())) return 0;
    return sputc(traits_type::to_char_type(character));
  }

  /// A large block, such as a tensor, goes to the sink without a copy.
  std::streamsize xsputn(const char* data, std::streamsize count) override {
    if (count < std::ssize(buffer_)) return std::streambuf::xsputn(data, count);
    drain();
    pass(data, count);
    return count;
  }

  /// This exists only so that `tellp` works.
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode /*mode*/) override {
    return offset == 0 && from == std::ios::cur ? passed_ + (pptr() - pbase()) : -1;
  }

  ByteSink& sink_;
  std::vector<char> buffer_ = std::vector<char>(1 << 16);
  std::streamsize passed_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void streamInto(ByteSink& sink, const std::function<void(std::ostream&)>& produce,
                const Path& file) {
  SinkBuffer buffer(sink);
  std::ostream stream(&buffer);
  produce(stream);
  buffer.finish();
  if (!stream) throw SaveError("the stream to '" + file.string() + "' has failed, as by a seek");
}

}  // namespace fermata::detail
