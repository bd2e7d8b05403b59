#include "trainer/os/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "trainer/os/output.hpp"

namespace fermata::trainer {
namespace {

class Child {
 public:
  /// `body` runs in the child, with its standard output on the pipe, and gives its exit status.
  explicit Child(const std::function<int()>& body) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw failure(errno);
    // Until the child has its own dispositions, our handlers must not run in it.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    const pid_t parent = ::getpid();
    pid_ = ::fork();
    if (pid_ == 0) {
      detach(parent, ends[1]);
      ::_exit(body());
    }
    const int error = errno;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ::close(ends[1]);
    output_ = ends[0];
    if (pid_ < 0) {
      ::close(output_);
      throw failure(error);
    }
    ::setpgid(pid_, pid_);  // Here too, so that the group exists before we can want to kill it.
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    ::kill(-pid_, SIGKILL);
    while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
    ::close(output_);
  }

  ChildResult finish(const StopToken& stop) const {
    ChildResult result;
    ::fcntl(output_, F_SETFL, O_NONBLOCK);
    // The end of the output is no sign: what the child leaves running may hold the pipe open.
    for (siginfo_t end{}; end.si_pid == 0;) {
      if (!stop.sleepFor(std::chrono::milliseconds(2))) throw Stopped();
      // It stays unreaped, so that its id can't pass to another process before the group is killed.
      if (::waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT) != 0) throw failure(errno);
      (end.si_code == CLD_EXITED ? result.status : result.signal) = end.si_status;
      drain(result.output, stop);
    }
    return result;
  }

 private:
  static std::system_error failure(int error) {
    return {error, std::generic_category(), "cannot run a child process"};
  }

  static void detach(pid_t parent, int output) {
    ::setpgid(0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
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
