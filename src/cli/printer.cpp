#include "cli/printer.hpp"

#include <fcntl.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "checkpoint/open_file.hpp"

namespace fermata {

Printer::Printer(Path file, StopToken stop, Compress compress)
    : file_(std::move(file)), stop_(std::move(stop)), compress_(compress) {
  // A named pipe can't be opened until it has a reader.
  do {
    descriptor_.reset(
        isStandardOutput(file_)
            ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
            : ::open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
  } while (descriptor_.get() < 0 && errno == ENXIO && std::filesystem::is_fifo(file_) &&
           stop_.sleepFor(std::chrono::milliseconds(20)));
  if (descriptor_.get() >= 0) return;
  const std::string why = std::generic_category().message(errno);
  stop_.throwIfStopped();
  throw InputError("cannot write '" + file_.string() + "': " + why);
}

void Printer::print(std::string_view text) {
  // EINVAL means that the output is a pipe or a device.
  if (!std::exchange(printed_, true) && !isStandardOutput(file_) &&
      ::ftruncate(descriptor_.get(), 0) != 0 && errno != EINVAL) {
    detail::fail("write", file_);
  }
  const int error = writeUnlessStopped(
      descriptor_.get(), compress_ != nullptr ? compress_(file_, text) : std::string(text), stop_);
  if (error == ECANCELED) throw Stopped();
  if (error == EPIPE) throw Unread();
  if (error != 0) detail::fail("write", file_, error);
}

void Printer::close() {
  if (!printed_) print("");
  if (!descriptor_.reset() && errno != EINTR) detail::fail("write", file_);
}

bool Printer::isTerminal() const { return ::isatty(descriptor_.get()) != 0; }

}  // namespace fermata
