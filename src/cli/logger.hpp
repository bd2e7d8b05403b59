// Makes the `Reporter` that writes the program's log to standard error and to files.

#pragma once

#include "cli/reporter.hpp"
#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata {

struct LogConfig {
  Path file;            ///< An empty path means that there is no log file.
  Path validationFile;  ///< This file gets only the validation scores.
  bool quiet = false;
  LogLevel least = LogLevel::Info;
  bool mayFail = false;  ///< A file that can't be opened causes a warning, and not an error.
};

/// Escapes control characters, so that a file name can't forge a line or control the terminal.
std::string printable(std::string_view text);

/// Makes a reporter that writes Marian's log format to standard error and the file. A log that is
/// closed or full causes one warning, and never ends the run. After a stop, lines that don't fit
/// into a pipe are dropped. Progress is shown only if standard error is a terminal. Throws
/// `InputError` if a file can't be opened.
Reporter makeReporter(const LogConfig& config, const StopToken& stop);

/// Makes the reporter of a rank other than 0. It logs only warnings and errors, with the rank's
/// number, and writes to no file.
Reporter makeFollowerReporter(int rank, const StopToken& stop);

}  // namespace fermata
