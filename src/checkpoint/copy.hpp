#pragma once

#include "fermata/file_system.hpp"
#include "fermata/stop.hpp"

namespace fermata::detail {

/// Appends all of `file` to `sink`, with bounded memory. Throws `Stopped`.
void copyTo(ByteSink& sink, ReadableFile& file, const StopToken& stop);

}  // namespace fermata::detail
