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

 private:
  Path path_;
};

}  // namespace fermata::detail
