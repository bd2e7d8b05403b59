#include "python/loader_worker.hpp"

#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

namespace fermata::python {

// PR_SET_PDEATHSIG won't do, as it follows the thread that has forked, not its process.
void followParent(pid_t parent) {
  std::thread([parent] {
    sigset_t terminate;
    ::sigemptyset(&terminate);
    ::sigaddset(&terminate, SIGTERM);
    const timespec pause{.tv_nsec = 100'000'000};
    while (::getppid() == parent) {
      siginfo_t sent{};
      if (::sigtimedwait(&terminate, &sent, &pause) == SIGTERM && sent.si_pid == parent) break;
    }
    ::_exit(0);  // PyTorch takes any other status for a crash.
  }).detach();
}

}  // namespace fermata::python
