#include "trainer/formats/input_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/digest.hpp"

namespace fermata::trainer {
namespace {

Unreadable unreadable(const Path& file, std::string_view why) {
  return Unreadable(fmt::format("cannot read '{}': {}", file.string(), why));
}

std::string lastSystemError() { return std::generic_category().message(errno); }

struct stat statusOfReadable(const Path& file) {
  struct stat status {};
  if (isStandardInput(file)
          ? ::fstat(STDIN_FILENO, &status) != 0
          : ::stat(file.c_str(), &status) != 0 || ::access(file.c_str(), R_OK) != 0) {
    throw unreadable(file, lastSystemError());
  }
  if (S_ISDIR(status.st_mode)) throw unreadable(file, "it is a folder");
  return status;
}

/// Returns the offset of a regular file on standard input. Nothing here changes that offset.
std::uint64_t startOfStandardInput() { return ::lseek(STDIN_FILENO, 0, SEEK_CUR); }

}  // namespace

std::string placed(const Path& file, std::uint64_t line, std::string_view what) {
  return fmt::format("{}:{}: {}", file == "-" ? "stdin" : file.string(), line, what);
}

BadLine::BadLine(const Path& file, std::uint64_t line, std::string_view what)
    : InputError(placed(file, line, what)) {}

InputError errorAt(const Path& file, std::uint64_t line, std::string_view what) {
  return InputError(placed(file, line, what));
}

bool isStandardInput(const Path& file) { return file == "stdin" || file == "-"; }

bool isStream(const Path& file) {
  if (struct stat status{}; isStandardInput(file))
    return ::fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode);
  std::error_code ignored;
  return std::filesystem::is_other(file, ignored);
}

void requireReadableFile(const Path& file) {
  if (isStream(file)) throw unreadable(file, "it must be a file, not a pipe or a device");
  statusOfReadable(file);
}

std::string stampOf(const Path& file) {
  const struct stat status = statusOfReadable(file);
  const std::string name = isStandardInput(file)
                               ? fmt::format("{} {}", status.st_ino, startOfStandardInput())
                               : std::filesystem::absolute(file).native();
  return fmt::format("{} {} {}.{:09} {}.{:09}", digestOf(name), status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

InputFile::InputFile(Path file) : file_(std::move(file)), buffer_(1 << 16) {
  if (isStandardInput(file_)) {
    if (!isStream(file_)) {
      start_ = startOfStandardInput();
      size_ = std::max<std::uint64_t>(statusOfReadable(file_).st_size, *start_) - *start_;
    }
    descriptor_.reset(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  } else {
    size_ = statusOfReadable(file_).st_size;
    // Without O_NONBLOCK, a named pipe would wait here for its writer, and a stop couldn't end
    // that.
    descriptor_.reset(::open(file_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  }
  if (descriptor_.get() < 0) throw unreadable(file_, lastSystemError());
}

std::string_view InputFile::peek(const StopToken& stop, std::size_t least) {
  while (unread_.size() < least && !ended_) {
    const std::size_t kept = unread_.size();
    if (unread_.data() != buffer_.data()) std::copy(unread_.begin(), unread_.end(), buffer_.data());
    unread_ = {buffer_.data(), kept};
    // The wait comes first, since a pipe that has had no writer yet would read as ended.
    if (!stop.waitReadable(descriptor_.get()) || stop.stopRequested()) throw Stopped();
    const std::span space = std::span(buffer_).subspan(kept);
    const ssize_t count = start_ ? ::pread(descriptor_.get(), space.data(), space.size(),
                                           static_cast<off_t>(*start_ + end_))
                                 : ::read(descriptor_.get(), space.data(), space.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (count < 0) throw unreadable(file_, lastSystemError());
    unread_ = {buffer_.data(), kept + count};
    end_ += count;
    ended_ = count == 0;
  }
  return unread_;
}

void InputFile::seek(std::uint64_t offset) {
  if (!start_ && ::lseek(descriptor_.get(), static_cast<off_t>(offset), SEEK_SET) < 0) {
    throw unreadable(file_, lastSystemError());
  }
  end_ = offset;
  ended_ = false;
  unread_ = {};
}

bool InputFile::isIdle() const {
  constexpr int kMomentMs = 20;
  pollfd ready{descriptor_.get(), POLLIN, 0};
  return unread_.empty() && ::poll(&ready, 1, kMomentMs) == 0;
}

}  // namespace fermata::trainer
