// Declares the sink through which the library logs. The host supplies it.

#pragma once

#include <functional>
#include <string_view>

namespace fermata {

enum class LogLevel { Info, Warning, Error };

/// Receives one line at a time, without a newline. The text is valid until the sink returns. The
/// sink must not throw. It is called on the thread that called the library, and also on the
/// threads of a background save, a mirror and a `NoticeWatcher`, perhaps on two at once.
using LogSink = std::function<void(LogLevel, std::string_view)>;

/// The sink of a host that wants no log.
inline void discardLog(LogLevel /*level*/, std::string_view /*line*/) {}

}  // namespace fermata
