#include "support/process.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <ctime>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace fermata::test {
namespace {

constexpr std::chrono::milliseconds kPatience = std::chrono::minutes(2);

template <class Condition>
void pollUntil(Condition holds, const char* what) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error(what);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace

// The path is derived from this program's own, so that a build folder can be moved to another
// machine.
Path programPath(const Path& program) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / program;
}

Process::Process(const Path& program, const Arguments& arguments,
                 const std::function<void()>& prepare) {
  Arguments command = Arguments{programPath(program)} + arguments;
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);

  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) == 0) pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error("cannot start the program");
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // A test that is killed leaves no endless run behind.
    ::dup2(ends[1], STDOUT_FILENO);
    ::dup2(ends[1], STDERR_FILENO);
    for (int number = 1; number < SIGSYS; ++number) std::signal(number, SIG_DFL);
    if (prepare) prepare();
    ::execv(argv[0], argv.data());
    ::_exit(127);
  }
  ::close(ends[1]);
  pipe_ = ends[0];
}

Process::~Process() {
  closeOutput();
  if (pid_ < 0) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

bool Process::readMore() {
  if (pipe_ < 0) return false;
  pollfd ready{pipe_, POLLIN, 0};
  if (::poll(&ready, 1, kPatience.count()) != 1) {
    throw std::runtime_error("the program hangs after:\n" + output_);
  }
  std::array<char, 4096> buffer{};
  const ssize_t count = ::read(pipe_, buffer.data(), buffer.size());
  if (count > 0) output_.append(buffer.data(), count);
  return count > 0;
}

bool Process::await(std::string_view text) {
  std::size_t found = 0;
  while ((found = output_.find(text, searched_)) == std::string::npos) {
    if (!readMore()) return false;
  }
  searched_ = found + text.size();
  return true;
}

void Process::awaitWork(double seconds) const {
  clockid_t clock{};
  if (::clock_getcpuclockid(pid_, &clock) != 0) return;
  const auto used = [&] {
    timespec time{};
    ::clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  };
  const double target = used() + seconds;
  pollUntil([&] { return !running() || used() >= target; }, "the program does no work");
}

void Process::awaitFullOutput() const {
  const std::string sameEnd = "/proc/self/fd/" + std::to_string(pipe_);
  pollfd writer{::open(sameEnd.c_str(), O_WRONLY | O_CLOEXEC), POLLOUT, 0};
  pollUntil([&] { return ::poll(&writer, 1, 0) == 0; }, "the pipe doesn't fill");
  ::close(writer.fd);
}

void Process::closeOutput() {
  if (pipe_ >= 0) ::close(std::exchange(pipe_, -1));
}

void Process::signal(int number) const {
  if (pid_ > 0) ::kill(pid_, number);
}

pid_t Process::child() const {
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::ifstream status(entry.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line == "PPid:\t" + std::to_string(pid_)) return std::stoi(entry.path().filename());
    }
  }
  throw std::runtime_error("the program has no child");
}

bool Process::running() const {
  siginfo_t info{};  // It stays unreaped, so that its id can't pass to another process.
  return ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0;
}

int Process::finish() {
  while (readMore()) {
  }
  return waitWithoutReading();
}

std::string Process::outputAtExit(int status) {
  EXPECT_EQ(finish(), status) << output();
  return output();
}

int Process::waitWithoutReading() {
  pollUntil([&] { return !running(); }, "the program doesn't exit");
  int status = 0;
  ::waitpid(std::exchange(pid_, -1), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

}  // namespace fermata::test
