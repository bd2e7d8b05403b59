#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "fermata/file_system.hpp"

// An open file of the real file system, with errors that name it.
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

class Descriptor {
 public:
  Descriptor(Path path, int flags, const char* action)
      : path_(std::move(path)),
        value_(retryInterrupted([&] { return ::open(path_.c_str(), flags | O_CLOEXEC, 0666); })) {
    if (value_ < 0) fail(action, path_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  /// Negative once it is closed.
  int get() const { return value_; }
  const Path& path() const { return path_; }
  bool sync() const {
    return retryInterrupted([&] { return ::fsync(value_); }) == 0;
  }
  void close() noexcept {
    if (value_ >= 0) ::close(std::exchange(value_, -1));
  }

 private:
  Path path_;
  int value_;
};

}  // namespace fermata::detail
