#include "fermata/signals.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <stdexcept>
#include <string>

#include "stop/stop_state.hpp"

namespace fermata {
namespace {

/// `Slot::action` holds one of these values, or a `SignalAction`.
constexpr int kHeld = -1;
constexpr int kIgnored = -2;
constexpr int kStatusFromSignal = -1;
constexpr std::int64_t kNever = -1;

struct Slot {
  int signal;
  SignalAction byDefault;
  std::atomic<int> action{kHeld};
  std::atomic<bool> pending{false};  // The signal has arrived, and has not yet been acted on.

  struct sigaction previous {};
  bool wasBlocked = false;
};

// Signal dispositions belong to the process, and so does everything that a handler touches.
std::array<Slot, 6> slots{{{SIGTERM, SignalAction::SaveAndExit},
                           {SIGINT, SignalAction::SaveAndExit},
                           {SIGHUP, SignalAction::SaveAndExit},
                           {SIGUSR1, SignalAction::SaveAndContinue},
                           {SIGUSR2, SignalAction::SaveAndExit},
                           {SIGXCPU, SignalAction::SaveAndExit}}};
/// By default, these two signals kill a process when a write fails.
constexpr std::array kWriteSignals{SIGPIPE, SIGXFSZ};
std::atomic<bool> installed{false};
std::atomic<bool> childrenKeepHandlers{false};
std::atomic<std::int64_t> firstInterruptMs{kNever};
std::atomic<int> immediateStatus{kStatusFromSignal};
std::atomic<detail::StopState*> processState{nullptr};

Slot* slotOf(int signal) noexcept {
  const auto found =
      std::ranges::find_if(slots, [&](const Slot& slot) { return slot.signal == signal; });
  return found == slots.end() ? nullptr : &*found;
}

[[noreturn]] void exitNow(int signal) noexcept {
  const int status = immediateStatus.load();
  ::_exit(status == kStatusFromSignal ? 128 + signal : status);
}

/// A wrapper such as `timeout` forwards the Ctrl-C that the terminal has just sent to its whole
/// group. Nobody presses twice that fast, so a SIGINT just after the first counts as the same one.
bool isSecondCtrlC() noexcept {
  constexpr std::int64_t kEchoMs = 100;
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  const std::int64_t nowMs = now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  std::int64_t first = kNever;
  return !firstInterruptMs.compare_exchange_strong(first, nowMs) && nowMs - first >= kEchoMs;
}

/// This is async-signal-safe. The handler and `obey` may race here, but only one of them acts on
/// each signal that arrives.
void actOnPending(Slot& slot) noexcept {
  const int action = slot.action.load();
  if (action == kHeld) return;
  if (!slot.pending.exchange(false) || action == kIgnored) return;

  detail::StopState& state = *processState.load();
  switch (static_cast<SignalAction>(action)) {
    case SignalAction::SaveAndExit:
      if (slot.signal == SIGINT && isSecondCtrlC()) exitNow(slot.signal);
      state.stop(slot.signal);
      break;
    case SignalAction::ExitImmediately: exitNow(slot.signal);
    case SignalAction::SaveAndContinue: ++state.saveRequests; break;
    case SignalAction::Report: ++state.reportRequests; break;
  }
}

void handle(int signal, siginfo_t* info, void* context) {
  Slot* slot = slotOf(signal);
  if (slot == nullptr) return;
  const int savedErrno = errno;
  slot->pending = true;
  actOnPending(*slot);

  const struct sigaction& previous = slot->previous;
  if (previous.sa_handler != SIG_DFL && previous.sa_handler != SIG_IGN) {
    if ((previous.sa_flags & SA_SIGINFO) != 0) {
      previous.sa_sigaction(signal, info, context);
    } else {
      previous.sa_handler(signal);
    }
  }
  errno = savedErrno;
}

void catchSignal(const Slot& slot) noexcept {
  struct sigaction action {};
  action.sa_sigaction = handle;
  action.sa_mask = slot.previous.sa_mask;  // The host's handler may rely on it.
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  ::sigaction(slot.signal, &action, nullptr);
}

/// Returns whether the signal was blocked before.
bool changeMask(int how, int signal) noexcept {
  sigset_t one;
  sigset_t before;
  ::sigemptyset(&one);
  ::sigaddset(&one, signal);
  ::pthread_sigmask(how, &one, &before);
  return ::sigismember(&before, signal) == 1;
}

/// A caught signal returns to its default action after `exec`, whereas an ignored one stays
/// ignored.
void letWriteFail(int /*signal*/) {}

void replaceHandler(int signal, void (*from)(int), void (*to)(int)) noexcept {
  struct sigaction action {};
  ::sigaction(signal, nullptr, &action);
  if (action.sa_handler != from) return;
  action.sa_handler = to;
  action.sa_flags = SA_RESTART;
  ::sigaction(signal, &action, nullptr);
}

/// This is async-signal-safe.
void uninstall() noexcept {
  if (!installed) return;
  for (const Slot& slot : slots) {
    if (slot.wasBlocked) changeMask(SIG_BLOCK, slot.signal);
    ::sigaction(slot.signal, &slot.previous, nullptr);
  }
  for (const int signal : kWriteSignals) replaceHandler(signal, letWriteFail, SIG_DFL);
  detail::StopState& state = *processState.load();
  // In this order, a handler still running on another thread can't leave a wake-up with no cause.
  state.cause = detail::StopState::kRunning;
  state.wakeup.clear();
  installed = false;
}

thread_local sigset_t maskBeforeFork;

/// Blocks our signals, because a signal for the child must wait until it has the right handlers.
void beforeFork() noexcept {
  sigset_t ours;
  ::sigemptyset(&ours);
  for (const Slot& slot : slots) ::sigaddset(&ours, slot.signal);
  ::pthread_sigmask(SIG_BLOCK, &ours, &maskBeforeFork);
}

void afterFork() noexcept { ::pthread_sigmask(SIG_SETMASK, &maskBeforeFork, nullptr); }

void afterForkInChild() noexcept {
  if (installed && !childrenKeepHandlers) {
    uninstall();
    for (const Slot& slot : slots) {
      if (slot.wasBlocked) ::sigaddset(&maskBeforeFork, slot.signal);
    }
  }
  afterFork();
}

}  // namespace

SignalHandlers::SignalHandlers(Hold /*tag*/) {
  processState = detail::processStopState().get();
  [[maybe_unused]] static const int kOnce =
      ::pthread_atfork(beforeFork, afterFork, afterForkInChild);
  if (installed.exchange(true))
    throw std::logic_error(
        "SignalHandlers are already installed; one serves all runs of a process");
  firstInterruptMs = kNever;
  childrenKeepHandlers = false;
  for (const int signal : kWriteSignals) replaceHandler(signal, SIG_DFL, letWriteFail);
  for (Slot& slot : slots) {
    slot.action = kHeld;
    slot.pending = false;

    ::sigaction(slot.signal, nullptr, &slot.previous);
    catchSignal(slot);
    slot.wasBlocked = changeMask(SIG_UNBLOCK, slot.signal);
  }
}

SignalHandlers::SignalHandlers(const SignalPolicy& policy) : SignalHandlers(Hold{}) {
  obey(policy);
}

SignalHandlers::~SignalHandlers() { uninstall(); }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): needs the handlers installed.
void SignalHandlers::obey(const SignalPolicy& policy) {
  for (const auto& [signal, action] : policy.actions) {
    if (slotOf(signal) == nullptr) {
      throw std::invalid_argument("signal " + std::to_string(signal) + " can't be given an action");
    }
  }
  childrenKeepHandlers = policy.childrenOutlastSignals;
  immediateStatus = policy.exitStatus.value_or(kStatusFromSignal);
  for (Slot& slot : slots) {
    const auto given = policy.actions.find(slot.signal);
    const bool isGiven = given != policy.actions.end();
    if (!isGiven && slot.previous.sa_handler == SIG_IGN) {
      slot.action = kIgnored;
      ::sigaction(slot.signal, &slot.previous, nullptr);  // So that children inherit it too.
    } else {
      slot.action = static_cast<int>(isGiven ? given->second : slot.byDefault);
      catchSignal(slot);
    }
    actOnPending(slot);
  }
}

}  // namespace fermata
