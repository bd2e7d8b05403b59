#include "trainer/formats/line_reader.hpp"

#include <fmt/format.h>
#include <utf8/core.h>

#include <algorithm>
#include <utility>

namespace fermata::trainer {
namespace {

class PlainText final : public Decompressor {
 public:
  PlainText(InputFile& input, const RestartPoint& start) : input_(input) {
    if (start.fileOffset > 0) input_.seek(start.fileOffset);
  }

  std::string_view next(const StopToken& stop) override {
    point_.fileOffset = point_.textOffset = input_.offset();
    const std::string_view text = input_.peek(stop);
    input_.consume(text.size());
    return text;
  }

  const RestartPoint& restartPoint() const override { return point_; }

 private:
  InputFile& input_;
  RestartPoint point_;
};

/// Recognises an unsupported format by the file's first bytes. Returns its description, or null.
const char* foreignFormat(std::string_view start) {
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) return "UTF-16";
  if (start.starts_with("\xFD\x37zXZ")) return "compressed with xz";
  if (start.starts_with("BZh") && start.find("1AY&SY") == 4) return "compressed with bzip2";
  if (start.starts_with("PK\3\4")) return "a zip archive";
  return nullptr;
}

/// Also accepts a skippable frame, because pzstd starts its files with one.
bool isZstd(std::string_view start) {
  return start.starts_with("\x28\xB5\x2F\xFD") || start.find("\x2A\x4D\x18") == 1;
}

/// Returns whether `test` is true for any index. The loop has no early exit, so that it vectorises.
template <class Test>
bool holdsAnywhere(std::size_t size, Test test) {
  unsigned char any = 0;
  for (std::size_t i = 0; i < size; ++i) any |= test(i);
  return any != 0;
}

}  // namespace

LineReader::LineReader(const Path& file, LineOptions options)
    : file_(file),
      options_(std::move(options)),
      input_(file),
      end_(options_.start.point.textOffset),
      count_(options_.start.lines) {}

void LineReader::open(const StopToken& stop) {
  // If the first line is already complete, don't wait for more bytes from a stream.
  std::string_view start = input_.peek(stop);
  if (start.find('\n') == std::string_view::npos) start = input_.peek(stop, 4);
  start = start.substr(0, 16);
  if (const char* format = foreignFormat(start)) {
    throw errorAt(file_, 1,
                  fmt::format("the file is {}; give UTF-8 text: plain, gzip or zstd", format));
  }
  const RestartPoint& point = options_.start.point;
  if (start.starts_with("\x1F\x8B")) {
    text_ = readGzip(input_, point, stop);
  } else if (isZstd(start)) {
    text_ = readZstd(input_, point);
  } else {
    text_ = std::make_unique<PlainText>(input_, point);
  }
}

bool LineReader::refill(const StopToken& stop) {
  const std::uint64_t start = options_.start.textOffset;
  try {
    if (!text_) open(stop);
    do {
      unread_ = text_->next(stop);
      end_ += unread_.size();
    } while (!unread_.empty() && end_ <= start);
  } catch (const BadCompression& fault) {
    if (fault.cut) throw CutShort(placed(file_, count_ + 1, fault.what()));
    throw errorAt(file_, count_ + 1, fault.what());
  }
  if (!unread_.empty() && end_ - unread_.size() < start) {
    unread_.remove_prefix(unread_.size() - (end_ - start));
  }
  return !unread_.empty();
}

bool LineReader::next(std::string& line, const StopToken& stop) {
  line.clear();
  for (bool complete = false; !complete;) {
    stop.throwIfStopped();
    if (unread_.empty() && !refill(stop)) {
      if (line.empty()) return false;
      if (!options_.needsFinalNewline) break;
      throw CutShort(placed(file_, count_ + 1, "the input ends in the middle of this line"));
    }
    const std::size_t end = unread_.find('\n');
    complete = end != std::string_view::npos;
    if (line.size() <= options_.longestLine) line += unread_.substr(0, end);
    unread_.remove_prefix(complete ? end + 1 : unread_.size());
    if (line.size() > options_.longestLine && !options_.passesLongLines) break;
  }
  ++count_;
  if (line.size() > options_.longestLine)
    throw BadLine(file_, count_,
                  fmt::format("the line is over {} MiB", options_.longestLine >> 20));
  clean(line);
  return true;
}

double LineReader::share() const {
  if (input_.size() == 0) return 0;
  // For plain text, bytes that are still in the buffer don't count as read.
  const std::uint64_t done = input_.offset() - (input_.offset() == end_ ? unread_.size() : 0);
  return static_cast<double>(done) / static_cast<double>(input_.size());
}

void LineReader::clean(std::string& line) const {
  // Concatenated files have a byte-order mark wherever one of the original files began.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  while (line.ends_with('\r')) line.pop_back();

  const auto* bytes = reinterpret_cast<const signed char*>(line.data());
  if (!holdsAnywhere(line.size(), [=](std::size_t i) { return bytes[i] <= 0; })) return;
  if (line.find('\0') != std::string::npos) {
    throw BadLine(file_, count_,
                  "the line holds a NUL byte, as UTF-16 and tar files do; give UTF-8 text");
  }
  if (!options_.checksUtf8) return;
  if (const auto bad = utf8::find_invalid(line.begin(), line.end()); bad != line.end()) {
    throw BadLine(file_, count_, fmt::format("byte {} is not valid UTF-8", bad - line.begin() + 1));
  }
}

void normaliseSpaces(std::string& sentence) {
  sentence.erase(sentence.find_last_not_of(" \t") + 1).erase(0, sentence.find_first_not_of(" \t"));
  const auto doubled = [](char a, char b) { return (a | b) == ' ' && (a & b) == ' '; };
  const char* text = sentence.c_str();
  if (holdsAnywhere(sentence.size(),
                    [=](std::size_t i) { return doubled(text[i], text[i + 1]); })) {
    sentence.erase(std::unique(sentence.begin(), sentence.end(), doubled), sentence.end());
  }
}

}  // namespace fermata::trainer
