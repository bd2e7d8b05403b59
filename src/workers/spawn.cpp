#include "workers/spawn.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/descriptor.hpp"
#include "workers/exec_arguments.hpp"

namespace fermata::detail {
namespace {

/// A file in memory. Unlike a pipe, it never makes either side wait.
class MemoryStream {
 public:
  explicit MemoryStream(std::string_view content = {}) {
    const Descriptor made(::memfd_create("fermata", MFD_CLOEXEC));
    // A host may have closed a standard stream, whose number the child is about to get.
    file_.reset(made.get() < 0 ? -1 : ::fcntl(made.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (file_.get() < 0) failToRun();
    if (const int error = writeUnlessStopped(file_.get(), content, {})) failToRun(error);
    ::lseek(file_.get(), 0, SEEK_SET);
  }

  int get() const { return file_.get(); }

  std::string content() const {
    std::string text;
    std::array<char, 1 << 16> buffer{};
    for (ssize_t count = 0;
         (count = ::pread(get(), buffer.data(), buffer.size(), std::ssize(text))) != 0;) {
      if (count < 0) failToRun();
      text.append(buffer.data(), count);
    }
    return text;
  }

 private:
  Descriptor file_;
};

/// It shares the host's memory until `exec`, so it makes nothing but system calls.
[[noreturn]] void becomeProgram(pid_t host, const std::array<int, 3>& streams, char* const* words,
                                char* const* variables) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != host) ::_exit(kCannotRun);
  for (int number = 0; number <= STDERR_FILENO; ++number) ::dup2(streams[number], number);
  ::closefrom(STDERR_FILENO + 1);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::execvpe(words[0], words, variables);
  ::_exit(errno == ENOENT ? kNotFound : kCannotRun);
}

/// `posix_spawn` can't make the child die with the host, so this does what that does inside.
pid_t startProgram(const std::array<int, 3>& streams, char* const* words, char* const* variables) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t host = ::getpid();
  // NOLINTBEGIN(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const pid_t child = ::vfork();
  if (child == 0) becomeProgram(host, streams, words, variables);
  // NOLINTEND(bugprone-unsafe-functions,clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
  const int error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (child < 0) failToRun(error);
  return child;
}

/// It leaves the child unreaped, so that the id of its group can't pass to another process.
bool hasExited(pid_t child) {
  siginfo_t info{};
  if (::waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    throw std::system_error(
        errno, std::generic_category(),
        "cannot learn how a child process has ended, as when SIGCHLD is ignored");
  }
  return info.si_pid != 0;
}

}  // namespace

SpawnResult spawnAndWait(SpawnedProgram program, const StopToken& stop) {
  using namespace std::chrono_literals;
  stop.throwIfStopped();
  std::vector<std::string> environment = environmentWith(program.environment);
  const MemoryStream input(program.input);
  const MemoryStream output;
  const MemoryStream errors;
  const pid_t child =
      startProgram({input.get(), output.get(), errors.get()}, pointersTo(program.command).data(),
                   pointersTo(environment).data());
  bool exited = false;
  while (!(exited = hasExited(child)) && stop.sleepFor(2ms)) {
  }
  if (!exited) {
    ::kill(-child, SIGTERM);  // This leaves it the time to tell a server that it gives up.
    const auto until = std::chrono::steady_clock::now() + 50ms;
    while (!hasExited(child) && std::chrono::steady_clock::now() < until)
      std::this_thread::sleep_for(1ms);
  }
  ::kill(-child, SIGKILL);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!exited) throw Stopped();
  SpawnResult result;
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  result.output = output.content();
  result.errors = errors.content();
  return result;
}

}  // namespace fermata::detail
