#pragma once

#include <functional>
#include <string_view>

namespace fermata {

enum class LogLevel { Info, Warning, Error };

/// Receives one line at a time, without a newline, on the thread that called into the library.
/// It must not throw.
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// The sink of a host that wants no log.
inline void discardLog(LogLevel /*level*/, std::string_view /*line*/) {}

}  // namespace fermata
