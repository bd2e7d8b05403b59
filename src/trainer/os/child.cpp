#include "trainer/os/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "trainer/os/output.hpp"

namespace fermata::trainer {
namespace {

std::system_error childFailure(int error) {
  return {error, std::generic_category(), "cannot run a child process"};
}

void reap(pid_t pid) {
  while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
}

/// A process group that ends with this object, or with this process however that dies. Its leader
/// waits for a pipe from here to close, and then kills all in it.
class Group {
 public:
  Group() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw childFailure(errno);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::array<std::string, 3> command{"/bin/sh", "-c",
                                       "trap '' HUP INT TERM USR1 USR2; read -r _; kill -9 0"};
    const std::array<char*, 4> words{command[0].data(), command[1].data(), command[2].data()};
    const int error =
        ::posix_spawn(&leader_, words[0], &actions, &attributes, words.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    ::posix_spawnattr_destroy(&attributes);
    ::close(ends[0]);
    lifeline_ = ends[1];
    if (error == 0) return;
    ::close(lifeline_);
    throw childFailure(error);
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group() {
    kill();
    reap(leader_);
    ::close(lifeline_);
  }

  pid_t id() const { return leader_; }
  void kill() const { ::kill(-leader_, SIGKILL); }

 private:
  pid_t leader_ = -1;
  int lifeline_ = -1;
};

class Child {
 public:
  /// `body` runs in the child, with its standard output on the pipe, and gives its exit status.
  explicit Child(const std::function<int()>& body) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw childFailure(errno);
    // Until the child has its own dispositions, our handlers must not run in it.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);

    pid_ = ::fork();
    if (pid_ == 0) {
      detach(group_.id(), ends[1]);
      ::_exit(body());
    }
    const int error = errno;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ::close(ends[1]);
    output_ = ends[0];
    if (pid_ < 0) {
      ::close(output_);
      throw childFailure(error);
    }
    ::setpgid(
        pid_,
        group_.id());  // Here too, so that it is in the group before we can want to kill that.
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    group_.kill();
    ::kill(pid_, SIGKILL);  // It may have left the group.
    reap(pid_);
    ::close(output_);
  }

  ChildResult finish(const StopToken& stop) const {
    ChildResult result;
    ::fcntl(output_, F_SETFL, O_NONBLOCK);
    // The end of the output is no sign: what the child leaves running may hold the pipe open.
    for (siginfo_t end{}; end.si_pid == 0;) {
      if (!stop.sleepFor(std::chrono::milliseconds(2))) throw Stopped();
      // It stays unreaped, so that its id can't pass to another process before it is killed.
      if (::waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT) != 0) throw childFailure(errno);
      (end.si_code == CLD_EXITED ? result.status : result.signal) = end.si_status;
      drain(result.output, stop);
    }
    return result;
  }

 private:
  static void detach(pid_t group, int output) {
    ::setpgid(0, group);
    ::dup2(output, STDOUT_FILENO);
    if (const int nothing = ::open("/dev/null", O_RDONLY); nothing >= 0)
      ::dup2(nothing, STDIN_FILENO);
    ::closefrom(STDERR_FILENO + 1);
    for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
    std::signal(SIGTTOU,
                SIG_IGN);  // Its group is in the background, but may write to the terminal.
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
  }

  void drain(std::string& output, const StopToken& stop) const {
    constexpr std::size_t kMostKept = std::size_t{1} << 28;
    std::array<char, 1 << 16> buffer{};
    for (ssize_t count = 0; (count = ::read(output_, buffer.data(), buffer.size())) > 0;) {
      stop.throwIfStopped();
      if (output.size() < kMostKept) output.append(buffer.data(), count);
    }
  }

  Group group_;
  pid_t pid_ = -1;
  int output_ = -1;
};

}  // namespace

std::string ChildResult::ending() const {
  if (signal == 0) return "exited with " + std::to_string(status);
  return "was killed by " + StopReason{StopReason::Kind::Signal, signal}.name();
}

ChildResult runProgram(std::vector<std::string> command, const StopToken& stop) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const auto body = [&] {
    ::execvp(words[0], words.data());
    return errno == ENOENT ? 127 : 126;  // As a shell does.
  };
  return Child(body).finish(stop);
}

ChildResult runInChild(const std::function<std::string()>& work, const StopToken& stop) {
  const auto body = [&] {
    try {
      return writeHeedingStop(STDOUT_FILENO, work(), {}) == 0 ? 0 : 1;
    } catch (const std::exception& error) {
      writeHeedingStop(STDOUT_FILENO, error.what(), {});
      return 1;
    }
  };
  return Child(body).finish(stop);
}

void awaitPreemption(const StopToken& stop) {
  if (!stop.sleepFor(std::chrono::seconds(2))) throw Stopped();
}

}  // namespace fermata::trainer
