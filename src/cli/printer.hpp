// Prints the result of a command to "stdout", a pipe or a file, and gives up at a stop.

#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "fermata/file_system.hpp"

namespace fermata {

class Printer {
 public:
  /// Thrown when the reader of the pipe has exited, as `head` does.
  class Unread : public std::runtime_error {
   public:
    Unread() : std::runtime_error("nobody reads the output") {}
  };

  /// Turns a piece of text into the bytes that a file of this name is to have.
  using Compress = std::string (*)(const Path& file, std::string_view text);

  /// A file keeps its content until the first `print`. Throws `InputError`.
  Printer(Path file, StopToken stop, Compress compress = nullptr);

  /// Throws `Stopped`, `Unread` or `std::system_error`.
  void print(std::string_view text);
  /// Ends the output, even if it is empty. A network file system may report a failed write only
  /// now. It fails as `print` does.
  void close();
  bool hasPrinted() const { return printed_; }
  bool isTerminal() const;

 private:
  Path file_;
  StopToken stop_;
  Compress compress_;
  Descriptor descriptor_;
  bool printed_ = false;
};

inline bool isStandardOutput(const Path& file) { return file == "stdout" || file == "-"; }

}  // namespace fermata
