#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

/// `text` as it is to be stored in `file`: a gzip member if the name ends in .gz.
std::string compressedFor(const Path& file, std::string_view text);

/// A result on its way to "stdout", a pipe or a file.
class Printer {
 public:
  /// The pipe's reader has gone, as `head` does.
  class Unread : public std::runtime_error {
   public:
    Unread() : std::runtime_error("nobody reads the output") {}
  };

  /// A file keeps its content until the first `print`. Throws `InputError`.
  Printer(Path file, StopToken stop);
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  ~Printer();

  /// Throws `Stopped`, `Unread` or `std::system_error`.
  void print(std::string_view text);
  /// Ends the output, even if it is empty. A network file system may tell of a failed write only
  /// now. It fails as `print` does.
  void close();
  bool hasPrinted() const { return printed_; }
  bool isTerminal() const;

 private:
  [[noreturn]] void fail(int error) const;

  Path file_;
  StopToken stop_;
  int descriptor_;
  bool printed_ = false;
};

inline bool isStandardOutput(const Path& file) { return file == "stdout" || file == "-"; }

}  // namespace fermata::trainer
