#include "workers/subreaper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "fermata/errors.hpp"
#include "workers/process_tree.hpp"

namespace fermata::detail {
namespace {

constexpr int kSocket = 3;

void report(ChildEvent what) { ::send(kSocket, &what, sizeof what, MSG_NOSIGNAL); }

/// Sets up the child's three standard streams and the socket, and closes all other descriptors.
void setUpDescriptors(SubreaperDescriptors given) {
  std::array wanted{given.input >= 0 ? given.input : ::open("/dev/null", O_RDONLY), given.output,
                    given.errors, given.socket};
  // Move them to high numbers first, since any of them may have a number that another is to get.
  for (int& descriptor : wanted) descriptor = ::fcntl(descriptor, F_DUPFD, kSocket + 1);
  for (int number = 0; number <= kSocket; ++number) {
    if (wanted.at(number) >= 0) ::dup2(wanted.at(number), number);
  }
  ::closefrom(kSocket + 1);
}

[[noreturn]] void becomeChild(pid_t subreaper, std::span<const int> ignoredSignals,
                              const std::function<int()>& body) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != subreaper) ::_exit(kExitFailure);
  ::closefrom(kSocket);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  std::signal(SIGTTOU, SIG_IGN);  // Its group is in the background, but may write to the terminal.
  for (const int number : ignoredSignals) std::signal(number, SIG_IGN);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  try {
    ::_exit(body());
  } catch (...) {  // It must not unwind into the copy of the host.
    ::_exit(kExitFailure);
  }
}

/// Sends a signal to each process once. Where it can, it signals whole groups, because only that
/// reaches a process that is created meanwhile.
class SignalBatch {
 public:
  explicit SignalBatch(int signal) : signal_(signal) {}

  void sendToGroup(pid_t group) {
    ::kill(-group, signal_);
    groups_.at(count_++) = group;
  }

  void sendTo(const Descendant& process) {
    if (std::ranges::count(std::span(groups_).first(count_), process.group) > 0) return;
    // A descendant may have joined a group of unrelated processes.
    if (count_ < groups_.size() && isDescendant(::getpid(), process.group)) {
      sendToGroup(process.group);
    } else {
      ::kill(process.id, signal_);
    }
  }

 private:
  int signal_;
  std::array<pid_t, 1024> groups_{};
  std::size_t count_ = 0;
};

class Subreaper {
 public:
  Subreaper(pid_t child, int deaths) : child_(child), deaths_(deaths) {}

  void serve() {
    while (reap()) {
      std::array<pollfd, 2> watched{{{kSocket, POLLIN, 0}, {deaths_, POLLIN, 0}}};
      if (::poll(watched.data(), watched.size(), -1) <= 0 || watched[0].revents == 0) continue;
      SignalRequest request{};
      // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): the lock is the fork's copy.
      if (::recv(kSocket, &request, sizeof request, 0) != sizeof request) return killAll();
      deliver(request);
    }
  }

 private:
  /// Returns whether any descendant is left.
  bool reap() {
    for (signalfd_siginfo death{}; ::read(deaths_, &death, sizeof death) > 0;) {
    }
    int status = 0;
    pid_t ended = 0;
    while ((ended = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
      if (ended != child_ || reaped_) continue;
      reaped_ = true;
      report({0, status});
    }
    return ended == 0;
  }

  void deliver(SignalRequest request) const {
    if (request.wholeTree == 0) {
      if (!reaped_) ::kill(child_, request.signal);
      return;
    }
    // Once the child is reaped, an unrelated process may get its id, unless one of our processes is
    // still in its group.
    siginfo_t member{};
    SignalBatch batch(request.signal);
    if (::waitid(P_PGID, child_, &member, WEXITED | WNOHANG | WNOWAIT) == 0)
      batch.sendToGroup(child_);
    forEachDescendant(::getpid(), [&batch](const Descendant& process) { batch.sendTo(process); });
  }

  /// It gives up on processes that it may not kill, and on those that hang in the kernel.
  void killAll() {
    constexpr int kRounds = 200;
    for (int round = 0; round < kRounds && reap(); ++round) {
      deliver({SIGKILL, 1});
      pollfd death{deaths_, POLLIN, 0};
      ::poll(&death, 1, 10);
    }
  }

  pid_t child_;
  int deaths_;
  bool reaped_ = false;
};

}  // namespace

void becomeSubreaper(SubreaperDescriptors descriptors, std::span<const int> ignoredSignals,
                     const std::function<int()>& body) {
  ::setpgid(0, 0);  // The subreaper must survive a SIGKILL to the host's group.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::signal(SIGCHLD, SIG_DFL);
  setUpDescriptors(descriptors);

  const pid_t subreaper = ::getpid();
  const pid_t child = ::fork();
  if (child == 0) becomeChild(subreaper, ignoredSignals, body);
  if (child < 0) {
    report({errno, 0});
    ::_exit(kExitFailure);
  }
  ::setpgid(child, child);  // The child does this too, but the group must exist before any signal.
  report({0, 0, child});
  ::prctl(PR_SET_NAME, kSubreaperName);
  for (int stream = 0; stream < kSocket; ++stream) ::close(stream);

  sigset_t childEnded;
  ::sigemptyset(&childEnded);
  ::sigaddset(&childEnded, SIGCHLD);
  Subreaper(child, ::signalfd(-1, &childEnded, SFD_NONBLOCK)).serve();
  ::_exit(0);
}

}  // namespace fermata::detail
