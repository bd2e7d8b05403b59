#include "trainer/os/output.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace fermata::trainer {

int writeUnlessStopped(int descriptor, std::string_view text, const StopToken& stop) {
  while (!text.empty()) {
    if (!stop.waitWritable(descriptor)) return ECANCELED;
    // A pipe that is writable takes PIPE_BUF bytes without blocking.
    const ssize_t count = ::write(descriptor, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    if (count < 0 && errno != EINTR && errno != EAGAIN) return errno;
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return 0;
}

}  // namespace fermata::trainer
