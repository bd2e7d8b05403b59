#pragma once

#include "cli/reporter.hpp"
#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata {

struct LogConfig {
  Path file;            ///< Empty for none.
  Path validationFile;  ///< Gets only the scores.
  bool quiet = false;
  LogLevel least = LogLevel::Info;
  bool mayFail = false;  ///< A file that can't be opened gets a warning, and is no error.
};

/// Escapes control characters, so that a file name can't forge a line or drive the terminal.
std::string printable(std::string_view text);

/// Writes Marian's log format to standard error and the file. A log that is closed or full gets one
/// warning and never ends the run, and after a stop, lines that a pipe has no room for are dropped.
/// Throws `InputError` if a file can't be opened. Progress is shown only if standard error is a
/// terminal.
Reporter makeReporter(const LogConfig& config, const StopToken& stop);

/// For a rank other than 0. It passes on only warnings and errors, with its number, and to no file.
Reporter makeFollowerReporter(int rank, const StopToken& stop);

}  // namespace fermata
