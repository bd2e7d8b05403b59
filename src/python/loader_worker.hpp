// Ties the life of a data loader's worker to that of the process that trains.

#pragma once

#include <sys/types.h>

namespace fermata::python {

/// Ends this process once `parent` has gone, or `signal` has come. All threads must have that
/// signal blocked. It starts a thread that needs no GIL.
void followParent(pid_t parent, int signal);

}  // namespace fermata::python
