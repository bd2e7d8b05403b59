#include "cli/printer.hpp"

#include <fcntl.h>
#include <libdeflate.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "trainer/os/output.hpp"

namespace fermata::trainer {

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

Printer::Printer(Path file, StopToken stop) : file_(std::move(file)), stop_(std::move(stop)) {
  // A named pipe refuses until it has a reader.
  do {
    descriptor_ = isStandardOutput(file_)
                      ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                      : ::open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
  } while (descriptor_ < 0 && errno == ENXIO && std::filesystem::is_fifo(file_) &&
           stop_.sleepFor(std::chrono::milliseconds(20)));
  if (descriptor_ >= 0) return;
  const std::string why = std::generic_category().message(errno);
  stop_.throwIfStopped();
  throw InputError("cannot write '" + file_.string() + "': " + why);
}

Printer::~Printer() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void Printer::fail(int error) const {
  throw std::system_error(error, std::generic_category(), "cannot write '" + file_.string() + "'");
}

void Printer::print(std::string_view text) {
  // EINVAL: it is a pipe or a device.
  if (!std::exchange(printed_, true) && !isStandardOutput(file_) &&
      ::ftruncate(descriptor_, 0) != 0 && errno != EINVAL) {
    fail(errno);
  }
  const int error = writeUnlessStopped(descriptor_, compressedFor(file_, text), stop_);
  if (error == ECANCELED) throw Stopped();
  if (error == EPIPE) throw Unread();
  if (error != 0) fail(error);
}

void Printer::close() {
  if (!printed_) print("");
  if (::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) fail(errno);
}

bool Printer::isTerminal() const { return ::isatty(descriptor_) != 0; }

}  // namespace fermata::trainer
