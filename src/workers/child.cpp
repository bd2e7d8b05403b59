#include "workers/child.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "checkpoint/open_file.hpp"
#include "workers/cpu_mask.hpp"
#include "workers/exec_arguments.hpp"
#include "workers/process_tree.hpp"
#include "workers/subreaper.hpp"

namespace fermata::detail {
namespace {

/// Prepares all that needs memory, before the fork. It borrows both arguments.
std::function<int()> bodyOf(ChildProcess& process, std::vector<std::string>& environment) {
  auto* command = std::get_if<std::vector<std::string>>(&process.body);
  if (command != nullptr && command->empty()) failToRun(EINVAL);
  return [&process, mask = CpuMask(process.cpus), variables = pointersTo(environment),
          words = command != nullptr ? pointersTo(*command) : std::vector<char*>()] {
    if (!process.cpus.empty() && !mask.apply()) return kCannotRun;
    if (words.empty()) return std::get<std::function<int()>>(process.body)();
    ::execvpe(words[0], words.data(), variables.data());
    return errno == ENOENT ? kNotFound : kCannotRun;
  };
}

void watchDescriptor(int events, int descriptor) {
  epoll_event readable{.events = EPOLLIN};
  if (::epoll_ctl(events, EPOLL_CTL_ADD, descriptor, &readable) != 0) failToRun();
}

}  // namespace

Child::Child(ChildProcess process) : linger_(process.linger) {
  std::vector<std::string> environment = environmentWith(process.environment);
  const std::function<int()> body = bodyOf(process, environment);
  Descriptor theirSocket;
  Descriptor theirOutput;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) failToRun();
  socket_.reset(ends[0]);
  theirSocket.reset(ends[1]);
  events_.reset(::epoll_create1(EPOLL_CLOEXEC));
  watchDescriptor(events_.get(), socket_.get());

  if (process.log.empty() && process.sharesOutput) {
    theirOutput.reset(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (process.log.empty()) {
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) failToRun();
    output_.reset(ends[0]);
    theirOutput.reset(ends[1]);
    ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
    watchDescriptor(events_.get(), output_.get());
  } else {
    // A named pipe without a reader must be an error, and must not block.
    theirOutput.reset(
        ::open(process.log.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666));
    if (theirOutput.get() < 0) fail("write", process.log);
    ::fcntl(theirOutput.get(), F_SETFL, O_APPEND);
  }
  const int errors = process.log.empty() ? STDERR_FILENO : theirOutput.get();
  const SubreaperDescriptors theirs{theirSocket.get(), process.sharesInput ? STDIN_FILENO : -1,
                                    theirOutput.get(), errors};

  // The host's handlers must never run in the forked processes.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  subreaper_ = ::fork();
  if (subreaper_ == 0) becomeSubreaper(theirs, process.ignoredSignals, body);
  const int error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (subreaper_ < 0) failToRun(error);
}

Child::~Child() {
  ::shutdown(socket_.get(), SHUT_WR);
  while (::waitpid(subreaper_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Child::sendSignal(int number, bool wholeTree) const {
  const SignalRequest request{number, wholeTree ? 1 : 0};
  ::send(socket_.get(), &request, sizeof request, MSG_NOSIGNAL | MSG_DONTWAIT);
}

bool Child::signal(int number, bool wholeTree) const {
  if (ended_) return false;
  sendSignal(number, wholeTree);
  return true;
}

void Child::supervise(const StopToken& stop, const WorkerOptions& options, WorkerResult& result) {
  while (!ended_ && await(stop, Clock::time_point::max(), result)) {
  }
  if (ended_) {
    while (!treeEnded_ && await(stop, result.ended + linger_, result)) {
    }
    if (treeEnded_) return;
    forEachDescendant(subreaper_, [&](const Descendant& process) {
      result.leftovers.emplace_back(process.name);
    });
  }

  const int cause =
      options.stopSignal != 0 && stop.stopRequested() ? options.stopSignal : stop.reason().signal;
  sendSignal(cause != 0 ? cause : SIGTERM, /*wholeTree=*/true);
  sendSignal(SIGCONT, /*wholeTree=*/true);  // A suspended process couldn't act on the signal.
  const auto deadline = options.waitsForDeadline ? stop.deadline() : std::nullopt;
  const Clock::time_point until =
      deadline ? *deadline - std::chrono::milliseconds(100) : Clock::now() + options.grace;
  while (!treeEnded_ && await({}, until, result)) {
  }
  result.outlastedGrace = !treeEnded_;
  ::shutdown(socket_.get(), SHUT_WR);
  while (!treeEnded_) await({}, Clock::time_point::max(), result);
}

/// Waits for an event from the subreaper or output from the child, and handles it. Returns false
/// after a stop, or at `until`.
bool Child::await(const StopToken& stop, Clock::time_point until, WorkerResult& result) {
  if (stop.stopRequested() || Clock::now() >= until) return false;
  if (until == Clock::time_point::max()) {
    if (!stop.waitReadable(events_.get())) return false;
  } else {
    epoll_event event{};
    ::epoll_wait(events_.get(), &event, 1, 2);
  }
  receiveEvent(result);
  collectOutput(result.output);
  return true;
}

void Child::receiveEvent(WorkerResult& result) {
  ChildEvent event{};
  const ssize_t size = ::recv(socket_.get(), &event, sizeof event, MSG_DONTWAIT);
  // If the subreaper exits with a signal request unread, one call fails. The next call still gets
  // its event.
  if (size < 0) return;
  if (event.started != 0) return void(result.process = group_ = event.started);
  treeEnded_ = size == 0;
  if (ended_.exchange(true)) return;
  result.ended = Clock::now();
  if (treeEnded_) {
    result.signal = SIGKILL;  // The subreaper was killed, and the child with it.
    if (group_ > 0) ::kill(-group_, SIGKILL);
  } else if (event.error != 0) {
    failToRun(event.error);
  } else if (WIFEXITED(event.waitStatus)) {
    result.status = WEXITSTATUS(event.waitStatus);
  } else {
    result.signal = WTERMSIG(event.waitStatus);
  }
}

/// Reads a limited amount, so that a flood of output can't keep a stop from being seen.
void Child::collectOutput(std::string& output) {
  if (output_.get() < 0) return;
  constexpr std::size_t kMaxKept = std::size_t{1} << 28;
  std::array<char, 1 << 16> buffer{};
  for (int round = 0; round < 16; ++round) {
    const ssize_t count = ::read(output_.get(), buffer.data(), buffer.size());
    if (count == 0) ::epoll_ctl(events_.get(), EPOLL_CTL_DEL, output_.get(), nullptr);
    if (count <= 0) return;
    if (output.size() < kMaxKept) output.append(buffer.data(), count);
  }
}

}  // namespace fermata::detail
