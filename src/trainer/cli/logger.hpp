#pragma once

#include "fermata/file_system.hpp"
#include "fermata/log.hpp"
#include "fermata/stop.hpp"

namespace fermata::trainer {

struct LogConfig {
  Path file;  ///< Empty for none.
  bool quiet = false;
  LogLevel least = LogLevel::Info;
};

/// Writes Marian's log format to standard error and the file. A log that is closed or full never
/// ends the run, and after a stop, lines that a pipe has no room for are dropped. Throws
/// `InputError` if the file can't be opened.
LogSink makeLogger(const LogConfig& config, const StopToken& stop);

}  // namespace fermata::trainer
