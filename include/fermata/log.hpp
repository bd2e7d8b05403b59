#pragma once

#include <functional>
#include <string_view>

namespace fermata {

enum class LogLevel { Info, Warning, Error };

/// Receives one line at a time, without a newline, which lasts until it returns. It must not throw.
/// It is called on the thread that called into the library, and also on the writer's if a job saves
/// in the background.
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// The sink of a host that wants no log.
inline void discardLog(LogLevel /*level*/, std::string_view /*line*/) {}

}  // namespace fermata
