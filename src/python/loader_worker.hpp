// Ties the life of a data loader's worker to that of the process that trains.

#pragma once

#include <sys/types.h>

namespace fermata::python {

/// Ends this process once `parent` has gone, or has sent it SIGTERM. All threads must have that
/// signal blocked, so that nobody else's has any effect. It starts a thread that needs no GIL.
void followParent(pid_t parent);

}  // namespace fermata::python
