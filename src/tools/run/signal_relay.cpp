#include "tools/run/signal_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <system_error>

namespace fermata::tools {
namespace {

std::atomic<int> relayWriteEnd{-1};
std::atomic<StopSource*> relayStop{nullptr};

void relaySignal(int number) {
  const int savedErrno = errno;
  const auto byte = static_cast<unsigned char>(number);
  [[maybe_unused]] const ssize_t written = ::write(relayWriteEnd, &byte, 1);
  errno = savedErrno;
}

/// The stop comes first, so that the thread that reads the signal finds it as the stop's reason.
void relayAndStop(int number) {
  relayStop.load()->requestStop(number);  // It leaves errno unchanged.
  relaySignal(number);
}

}  // namespace

SignalRelay::SignalRelay(StopSource& stop, const std::vector<int>& stopping,
                         std::vector<int> others) {
  relayStop = &stop;
  std::vector<int> signals = std::move(others);
  signals.insert(signals.end(), stopping.begin(), stopping.end());
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
  readEnd_.reset(ends[0]);
  writeEnd_.reset(ends[1]);
  relayWriteEnd = ends[1];
  struct sigaction action {};

  action.sa_flags = SA_RESTART;
  sigset_t caught;
  ::sigemptyset(&caught);
  for (const int number : signals) {
    struct sigaction before {};
    ::sigaction(number, nullptr, &before);
    if (before.sa_handler == SIG_IGN) continue;
    replaced_.emplace_back(number, before);
    action.sa_handler = std::ranges::count(stopping, number) > 0 ? relayAndStop : relaySignal;
    ::sigaction(number, &action, nullptr);
    ::sigaddset(&caught, number);
  }
  ::pthread_sigmask(SIG_UNBLOCK, &caught, nullptr);
}

SignalRelay::~SignalRelay() {
  for (const auto& [number, before] : replaced_) ::sigaction(number, &before, nullptr);
  relayWriteEnd = -1;
}

std::optional<int> SignalRelay::next(std::chrono::milliseconds time) const {
  pollfd readable{readEnd_.get(), POLLIN, 0};
  ::poll(&readable, 1, static_cast<int>(time.count()));
  unsigned char byte = 0;
  return ::read(readEnd_.get(), &byte, 1) == 1 ? std::optional<int>(byte) : std::nullopt;
}

}  // namespace fermata::tools
