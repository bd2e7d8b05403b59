// Declares how a command writes to its log, and shows its progress.

#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "fermata/log.hpp"

namespace fermata {

/// A line that starts with this text also goes to --valid-log.
inline constexpr std::string_view kScorePrefix = "[valid] ";

/// The log and the display of progress. Any thread may call it.
struct Reporter {
  LogSink log = discardLog;
  /// Shows the share of `task` that is done, from 0 to 1. Calls may be frequent. A share of 1 ends
  /// the display.
  std::function<void(std::string_view task, double share)> progress = [](std::string_view, double) {
  };

  void info(const std::string& line) const { log(LogLevel::Info, line); }
  void warn(const std::string& line) const { log(LogLevel::Warning, line); }
};

}  // namespace fermata
