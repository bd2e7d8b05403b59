// This file lets a test write to the standard input of a program.

#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace fermata::test {

/// A pipe to a program's standard input.
class Feed {
 public:
  Feed() {
    if (::pipe2(ends_.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  }
  Feed(const Feed&) = delete;
  Feed& operator=(const Feed&) = delete;
  ~Feed() {
    close();
    ::close(ends_[0]);
  }

  /// Returns a `prepare` function for `Process`, which connects the pipe to standard input.
  std::function<void()> asInput() const {
    return [this] { ::dup2(ends_[0], STDIN_FILENO); };
  }
  /// This blocks if the pipe is full, until the program reads from it.
  void write(std::string_view text) const {
    if (::write(ends_[1], text.data(), text.size()) != std::ssize(text))
      throw std::runtime_error("cannot feed");
  }
  void close() {
    if (ends_[1] >= 0) ::close(std::exchange(ends_[1], -1));
  }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace fermata::test
