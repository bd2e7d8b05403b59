#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "fermata/log.hpp"

namespace fermata {

/// A line that starts so goes to --valid-log too.
inline constexpr std::string_view kScorePrefix = "[valid] ";

/// The log and the display of progress. Any thread may call it.
struct Reporter {
  LogSink log = discardLog;
  /// The share of `task` that is done, from 0 to 1. Calls may be frequent. 1 ends the display.
  std::function<void(std::string_view task, double share)> progress = [](std::string_view, double) {
  };

  void info(const std::string& line) const { log(LogLevel::Info, line); }
  void warn(const std::string& line) const { log(LogLevel::Warning, line); }
};

}  // namespace fermata
