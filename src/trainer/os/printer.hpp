#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

/// `text` as it is to be stored in `file`: a gzip member if the name ends in .gz.
std::string packedFor(const Path& file, std::string_view text);

/// A result on its way to "stdout", a pipe or a file.
class Printer {
 public:
  /// The pipe's reader has gone, as `head` does.
  class Unread : public std::runtime_error {
   public:
    Unread() : std::runtime_error("nobody reads the output") {}
  };

  /// Empties a file. Throws `InputError`.
  Printer(Path file, StopToken stop);
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  ~Printer();

  /// Throws `Stopped`, `Unread` or `std::system_error`.
  void print(std::string_view text) const;
  bool isTerminal() const;

 private:
  Path file_;
  StopToken stop_;
  int descriptor_;
};

inline bool isStandardOutput(const Path& file) { return file == "stdout" || file == "-"; }

}  // namespace fermata::trainer
