// This file is the entry point to the CPU back end.

#pragma once

#include <memory>

#include "fermata/stop.hpp"
#include "kernels/backend.hpp"

namespace fermata::kernels::cpu {

/// Returns the number of cores that this process may use.
int availableCores();

/// Creates a back end that runs each operation on `threads` threads, including the calling one,
/// before `launch` returns. The threads check `stop` every few milliseconds.
std::unique_ptr<Backend> makeBackend(int threads, StopToken stop);

}  // namespace fermata::kernels::cpu
