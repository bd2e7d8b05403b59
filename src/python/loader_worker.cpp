#include "python/loader_worker.hpp"

#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

namespace fermata::python {

// PR_SET_PDEATHSIG won't do, as it follows the thread that has forked, not its process.
void followParent(pid_t parent, int signal) {
  std::thread([parent, signal] {
    sigset_t awaited;
    ::sigemptyset(&awaited);
    ::sigaddset(&awaited, signal);
    const timespec pause{.tv_nsec = 100'000'000};
    while (::getppid() == parent && ::sigtimedwait(&awaited, nullptr, &pause) != signal) {
    }
    ::_exit(0);  // PyTorch takes any other status for a crash.
  }).detach();
}

}  // namespace fermata::python
