// Passes SIGUSR1, which means "save and go on", to the processes that it would not end.

#pragma once

#include <cstddef>

namespace fermata::tools {

/// Signals those processes of the workers' trees that handle SIGUSR1, and returns their number.
std::size_t passOnSaveSignal();

}  // namespace fermata::tools
