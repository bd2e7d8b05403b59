#include "trainer/formats/line_reader.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8/core.h>
#include <zlib.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace fermata::trainer {
namespace {

constexpr unsigned kBufferSize = 1 << 16;

InputError unreadable(const Path& file, std::string_view why) {
  return InputError(fmt::format("cannot read '{}': {}", file.string(), why));
}

std::string lastSystemError() { return std::generic_category().message(errno); }

/// What a file that starts so is, if it can't be our kind of text.
const char* foreignFormat(std::string_view start) {
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) return "UTF-16";
  if (start.starts_with("\x28\xB5\x2F\xFD")) return "compressed with zstd";
  if (start.starts_with("\xFD\x37zXZ")) return "compressed with xz";
  return nullptr;
}

}  // namespace

InputError errorAt(const Path& file, std::uint64_t line, std::string_view what) {
  return InputError(fmt::format("{}:{}: {}", file.string(), line, what));
}

void requireReadableFile(const Path& file) {
  struct stat status {};
  if (::stat(file.c_str(), &status) != 0 || ::access(file.c_str(), R_OK) != 0) {
    throw unreadable(file, lastSystemError());
  }
  if (S_ISDIR(status.st_mode)) throw unreadable(file, "it is a folder");
  if (!S_ISREG(status.st_mode)) throw unreadable(file, "pipes and devices are not supported");
}

void LineReader::Close::operator()(gzFile_s* input) const { ::gzclose(input); }

LineReader::LineReader(Path file, std::size_t longestLine)
    : file_(std::move(file)), longestLine_(longestLine), buffer_(kBufferSize) {
  requireReadableFile(file_);
  input_.reset(::gzopen(file_.c_str(), "rbe"));
  if (!input_) throw unreadable(file_, lastSystemError());
  refill();
  if (const char* format = foreignFormat(unread_)) {
    throw errorAt(file_, 1, fmt::format("the file is {}; give UTF-8 text, plain or gzip", format));
  }
}

bool LineReader::refill() {
  const int size = ::gzread(input_.get(), buffer_.data(), kBufferSize);
  int status = Z_OK;
  ::gzerror(input_.get(), &status);
  if (status == Z_ERRNO) throw unreadable(file_, lastSystemError());
  if (size <= 0 && status != Z_OK) {
    throw errorAt(
        file_, count_ + 1,
        status == Z_BUF_ERROR ? "the gzip data is cut short" : "the gzip data is damaged");
  }
  unread_ = {buffer_.data(), static_cast<std::size_t>(size)};
  return size > 0;
}

bool LineReader::next(std::string& line, const StopToken& stop) {
  line.clear();
  for (bool complete = false; !complete;) {
    stop.throwIfStopped();
    if (unread_.empty() && !refill()) {
      if (line.empty()) return false;
      break;
    }
    const std::size_t end = unread_.find('\n');
    complete = end != std::string_view::npos;
    line += unread_.substr(0, end);
    unread_.remove_prefix(complete ? end + 1 : unread_.size());
    if (line.size() > longestLine_) {
      throw errorAt(file_, count_ + 1, fmt::format("the line is over {} MiB", longestLine_ >> 20));
    }
  }
  ++count_;
  clean(line);
  return true;
}

void LineReader::clean(std::string& line) const {
  // Files that were joined have a mark wherever one of them began.
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  while (line.ends_with('\r')) line.pop_back();

  if (line.find('\0') != std::string::npos) {
    throw errorAt(file_, count_, "the line holds a NUL byte, as UTF-16 does; give UTF-8 text");
  }
  if (const auto bad = utf8::find_invalid(line.begin(), line.end()); bad != line.end()) {
    throw errorAt(file_, count_, fmt::format("byte {} is not valid UTF-8", bad - line.begin() + 1));
  }
}

}  // namespace fermata::trainer
