#pragma once

#include <memory>

#include "fermata/stop.hpp"
#include "kernels/backend.hpp"

namespace fermata::kernels::cpu {

/// The cores that this process may use.
int availableCores();

/// A back end whose operations run on `threads` threads, the caller among them, before `launch`
/// returns. They look at `stop` every few milliseconds.
std::unique_ptr<Backend> makeBackend(int threads, StopToken stop);

}  // namespace fermata::kernels::cpu
