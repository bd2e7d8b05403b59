#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include "fermata/errors.hpp"

namespace fermata {

namespace detail {
struct StopState;
}

/// Why a run was told to stop. The first reason stands.
struct StopReason {
  enum class Kind { None, Signal, Request, TimeLimit, StopFile };

  Kind kind = Kind::None;
  int signal = 0;  ///< Set for `Kind::Signal`.

  /// 128 + the signal, `kExitStopped` for any other stop, and `kExitFinished` for no stop.
  int exitStatus() const noexcept;
  /// "SIGTERM" or "the time limit", say.
  std::string name() const;

  bool operator==(const StopReason&) const = default;
};

/// A view of a `StopSource`. Copies share its state and may outlive it. Any thread may call
/// anything. A default token never stops.
class StopToken {
 public:
  StopToken() = default;

  /// A few atomic loads: cheap enough for an inner loop. Once true, it stays true.
  bool stopRequested() const noexcept;
  /// Throws `Stopped` if `stopRequested()`.
  void throwIfStopped() const {
    if (stopRequested()) throw Stopped();
  }
  StopReason reason() const noexcept;
  /// How long ago the stop came, or 0 if none has.
  std::chrono::nanoseconds timeSinceStop() const noexcept;

  /// Waits that a stop ends at once. Each returns true if what it waited for happened, and false
  /// if a stop came first. A descriptor that is ready, closed or in error counts even after a stop.
  /// They throw `std::system_error` if the system can't wait.
  [[nodiscard]] bool sleepFor(std::chrono::milliseconds time) const;
  [[nodiscard]] bool waitReadable(int descriptor) const;
  [[nodiscard]] bool waitWritable(int descriptor) const;

 private:
  friend class StopSource;
  explicit StopToken(std::shared_ptr<detail::StopState> state);

  std::shared_ptr<detail::StopState> state_;
};

/// The stop flag of one run. It holds one file descriptor and no thread. Constructors throw
/// `std::system_error` when descriptors run out.
class StopSource {
 public:
  /// Follows the process's signals, as far as a `SignalHandlers` catches them.
  StopSource();
  /// Follows `parent`, and whatever that follows.
  explicit StopSource(const StopToken& parent);

  StopSource(const StopSource&) = delete;
  StopSource& operator=(const StopSource&) = delete;

  const StopToken& token() const noexcept { return token_; }

  /// Stops this source and those that follow it, and no other. Any thread may call it, and so may a
  /// host's own signal handler, which passes its signal so that the exit status tells of it.
  void requestStop(int signal = 0) noexcept;
  void requestStop(StopReason reason) noexcept;
  /// Asks for a checkpoint without a stop. As safe to call as `requestStop`.
  void requestSave() noexcept;

  /// Whether a save, or a report of the position, was asked for since the last call. For the one
  /// thread that serves such requests.
  bool takeSaveRequest() noexcept;
  bool takeReportRequest() noexcept;

 private:
  StopToken token_;
  std::uint64_t savesSeen_ = 0;
  std::uint64_t reportsSeen_ = 0;
};

}  // namespace fermata
