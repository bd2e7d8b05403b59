#pragma once

#include <string_view>

#include "fermata/stop.hpp"

namespace fermata::trainer {

/// Writes to a file, pipe or terminal, without blocking where a stop can't reach. Returns 0, or an
/// `errno`: ECANCELED if a stop came while there was no room.
int writeUnlessStopped(int descriptor, std::string_view text, const StopToken& stop);

}  // namespace fermata::trainer
