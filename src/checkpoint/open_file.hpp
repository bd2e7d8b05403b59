// Opens a file of the real file system, and makes errors that name it.

#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "base/descriptor.hpp"
#include "fermata/file_system.hpp"

namespace fermata::detail {

[[noreturn]] inline void fail(const char* action, const Path& path, int error = errno) {
  throw std::system_error(error, std::generic_category(),
                          std::string("cannot ") + action + " '" + path.string() + "'");
}

template <class Call>
auto retryInterrupted(Call call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Without O_NONBLOCK, opening a named pipe would wait for a writer, and a stop couldn't end that.
inline constexpr int kReadWithoutWaiting = O_RDONLY | O_NONBLOCK;

class OpenFile : public Descriptor {
 public:
  /// Throws `std::system_error`, whose message says "cannot `action` 'path'".
  OpenFile(Path path, int flags, const char* action)
      : Descriptor(retryInterrupted([&] { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); })),
        path_(std::move(path)) {
    if (get() < 0) fail(action, path_);
  }

  const Path& path() const { return path_; }
  bool sync() const {
    return retryInterrupted([&] { return ::fsync(get()); }) == 0;
  }

  // These throw `std::system_error`.
  std::uint64_t size() const;
  /// Works like `ReadableFile::readAt`.
  std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) const;
  /// Waits until a range is on disk, and frees its pages for the next. Otherwise a save would need
  /// as much fresh memory as it writes, which a virtual machine can take seconds to supply.
  void writeBackAndDrop(std::uint64_t start, std::size_t size) const;

 private:
  Path path_;
};

}  // namespace fermata::detail
