// Owns a file descriptor, and writes to a descriptor in a way that a stop can interrupt.

#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <string_view>
#include <utility>

#include "fermata/stop.hpp"

namespace fermata {

/// Closes its descriptor when it is destroyed. A negative number stands for no descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) noexcept : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(); }

  int get() const noexcept { return number_; }
  /// Closes the descriptor, and owns `number` from then on. Returns false if closing has failed.
  bool reset(int number = -1) noexcept {
    const int old = std::exchange(number_, number);
    return old < 0 || ::close(old) == 0;
  }

 private:
  int number_;
};

/// Writes to a file, pipe or terminal. Returns 0 or an `errno`, which is ECANCELED if a stop came
/// while the descriptor could take no more.
inline int writeUnlessStopped(int descriptor, std::string_view text, const StopToken& stop) {
  while (!text.empty()) {
    if (!stop.waitWritable(descriptor)) return ECANCELED;
    // A pipe that is writable takes PIPE_BUF bytes without blocking.
    const ssize_t count = ::write(descriptor, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    if (count < 0 && errno != EINTR && errno != EAGAIN) return errno;
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return 0;
}

}  // namespace fermata
