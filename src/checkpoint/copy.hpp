// Copies a file's content, and retries reads that fail with an I/O error.

#pragma once

#include <chrono>
#include <system_error>

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::detail {

/// Appends all of `file` to `sink`, with bounded memory. Throws `Stopped`.
void copyTo(ByteSink& sink, ReadableFile& file, const StopToken& stop);

/// Runs `read`, and tries twice more after an I/O error, which a brief network fault can cause.
/// Throws `Stopped`.
template <class Read>
auto retryingIoErrors(const StopToken& stop, const Read& read) {
  for (const int pause : {10, 100}) {
    try {
      return read();
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::io_error) throw;
    }
    if (!stop.sleepFor(std::chrono::milliseconds(pause))) throw Stopped();
  }
  return read();
}

}  // namespace fermata::detail
