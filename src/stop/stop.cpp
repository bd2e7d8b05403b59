#include "fermata/stop.hpp"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "stop/stop_state.hpp"

namespace fermata {
namespace {

using detail::StopState;
using Clock = std::chrono::steady_clock;
using Counter = std::atomic<std::uint64_t> StopState::*;

/// Copies an ancestor's cause down the chain, so that it outlasts the clearing of signal flags.
int causeOf(StopState* state) noexcept {
  if (state == nullptr) return StopState::kRunning;
  if (const int own = state->cause.load(); own != StopState::kRunning) return own;
  const int inherited = causeOf(state->parent.get());
  if (inherited == StopState::kRunning) return inherited;
  state->stop(inherited, state->parent->since.load());
  return state->cause.load();
}

bool takeRequest(const StopState* state, Counter counter, std::uint64_t& seen) noexcept {
  std::uint64_t total = 0;
  for (; state != nullptr; state = state->parent.get()) total += (state->*counter).load();
  return std::exchange(seen, total) != total;
}

/// Returns true once `target` is ready or `deadline` has passed, or false if a stop comes first.
bool wait(StopState* state, pollfd target, std::optional<Clock::time_point> deadline) {
  std::vector<pollfd> watched{target};
  for (const StopState* link = state; link != nullptr; link = link->parent.get()) {
    watched.push_back({link->wakeup.descriptor(), POLLIN, 0});
  }
  while (true) {
    const bool stopped = causeOf(state) != StopState::kRunning;
    int timeoutMs = -1;
    if (stopped) {
      timeoutMs = 0;
    } else if (deadline) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - Clock::now());
      if (left.count() <= 0) return true;
      timeoutMs = static_cast<int>(std::min<std::int64_t>(left.count(), INT_MAX));
    }
    if (::poll(watched.data(), watched.size(), timeoutMs) < 0) {
      if (errno == EINTR) continue;
      throw std::system_error(errno, std::generic_category(), "poll");
    }
    if (watched.front().revents != 0) return true;
    if (stopped) return false;
  }
}

}  // namespace

const std::shared_ptr<StopState>& detail::processStopState() {
  static const auto* const state = [] {
    const auto* created = new std::shared_ptr<StopState>(std::make_shared<StopState>());
    ::pthread_atfork(nullptr, nullptr, [] { processStopState()->wakeup.detachFromParent(); });
    return created;
  }();
  return *state;
}

int StopReason::exitStatus() const noexcept {
  if (kind == Kind::None) return kExitFinished;
  return kind == Kind::Signal ? 128 + signal : kExitStopped;
}

std::string StopReason::name() const {
  switch (kind) {
    case Kind::None: return "nothing";
    case Kind::Request: return "request";
    case Kind::TimeLimit: return "the time limit";
    case Kind::StopFile: return "the stop file";
    case Kind::Notice: return "a preemption notice";
    case Kind::Signal: break;
  }
  const char* abbreviation = ::sigabbrev_np(signal);
  return abbreviation != nullptr ? std::string("SIG") + abbreviation
                                 : "signal " + std::to_string(signal);
}

StopToken::StopToken(std::shared_ptr<StopState> state) : state_(std::move(state)) {}

bool StopToken::stopRequested() const noexcept {
  return causeOf(state_.get()) != StopState::kRunning;
}

StopReason StopToken::reason() const noexcept {
  const int cause = causeOf(state_.get());
  if (cause > 0) return {StopReason::Kind::Signal, cause};
  return {static_cast<StopReason::Kind>(-cause)};
}

std::chrono::nanoseconds StopToken::timeSinceStop() const noexcept {
  if (!stopRequested()) return {};
  return Clock::now().time_since_epoch() - Clock::duration(state_->since.load());
}

std::optional<Clock::time_point> StopToken::deadline() const noexcept {
  Clock::time_point earliest = Clock::time_point::max();
  for (const StopState* link = state_.get(); link != nullptr; link = link->parent.get())
    earliest = std::min(earliest, link->deadline.load());
  return earliest == Clock::time_point::max() ? std::nullopt : std::optional(earliest);
}

bool StopToken::sleepFor(std::chrono::milliseconds time) const {
  // Longer times would overflow the clock.
  const std::chrono::milliseconds longest = std::chrono::years(100);
  return wait(state_.get(), {-1, 0, 0}, Clock::now() + std::min(time, longest));
}

bool StopToken::waitReadable(int descriptor) const {
  return wait(state_.get(), {descriptor, POLLIN, 0}, std::nullopt);
}

bool StopToken::waitWritable(int descriptor) const {
  return wait(state_.get(), {descriptor, POLLOUT, 0}, std::nullopt);
}

StopSource::StopSource() : StopSource(StopToken(detail::processStopState())) {}

StopSource::StopSource(const StopToken& parent) : token_(std::make_shared<StopState>()) {
  token_.state_->parent = parent.state_;
  // Earlier requests were meant for other runs.
  takeSaveRequest();
  takeReportRequest();
}

void StopSource::requestStop(int signal) noexcept {
  requestStop({StopReason::Kind::Signal, signal});
}

void StopSource::requestStop(StopReason reason) noexcept {
  using enum StopReason::Kind;
  if (reason.kind == None || (reason.kind == Signal && reason.signal <= 0)) reason = {Request};
  if (token_.stopRequested()) return;
  token_.state_->stop(reason.kind == Signal ? reason.signal : -static_cast<int>(reason.kind));
}

void StopSource::setDeadline(Clock::time_point deadline) noexcept {
  token_.state_->deadline = deadline;
}

void StopSource::requestSave() noexcept { ++token_.state_->saveRequests; }

bool StopSource::takeSaveRequest() noexcept {
  return takeRequest(token_.state_.get(), &StopState::saveRequests, savesSeen_);
}

bool StopSource::takeReportRequest() noexcept {
  return takeRequest(token_.state_.get(), &StopState::reportRequests, reportsSeen_);
}

}  // namespace fermata
