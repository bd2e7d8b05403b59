// Declares the stop flag. A `StopSource` sets it, and all other code checks it through a
// `StopToken`.

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "fermata/errors.hpp"

namespace fermata {

namespace detail {
struct StopState;
}

/// Says why a run was told to stop. If there are several reasons, the first one is kept.
struct StopReason {
  enum class Kind { None, Signal, Request, TimeLimit, StopFile, Notice };

  Kind kind = Kind::None;
  int signal = 0;  ///< The signal's number, for `Kind::Signal`.

  /// Returns 128 + the signal's number, `kExitStopped` for any other stop, or `kExitFinished` if
  /// there was no stop.
  int exitStatus() const noexcept;
  /// Returns a name for the log, such as "SIGTERM" or "the time limit".
  std::string name() const;

  bool operator==(const StopReason&) const = default;
};

/// A read-only view of a `StopSource`. Copies share the source's state, and may outlive the source.
/// Any thread may call any method. A default-constructed token never stops.
class StopToken {
 public:
  StopToken() = default;

  /// Costs a few atomic loads, so it is cheap enough for an inner loop. Once true, it stays true.
  bool stopRequested() const noexcept;
  /// It is false only for a default-constructed token.
  bool stopPossible() const noexcept { return state_ != nullptr; }
  /// Throws `Stopped` if `stopRequested()`.
  void throwIfStopped() const {
    if (stopRequested()) throw Stopped();
  }
  StopReason reason() const noexcept;
  /// Returns how long ago the stop came, or 0 if there has been none.
  std::chrono::nanoseconds timeSinceStop() const noexcept;
  /// Returns the earliest deadline of this source and those that it is derived from, if any.
  std::optional<std::chrono::steady_clock::time_point> deadline() const noexcept;

  /// A stop ends these waits at once. Each returns true if what it waited for happened, and false
  /// if a stop came first. For a descriptor that is ready, closed or in error, the result is true
  /// even after a stop. They throw `std::system_error` if the system can't wait.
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
  /// Makes a source that is stopped by the signals that a `SignalHandlers` object catches.
  StopSource();
  /// Makes a source that stops whenever `parent` does.
  explicit StopSource(const StopToken& parent);

  StopSource(const StopSource&) = delete;
  StopSource& operator=(const StopSource&) = delete;

  const StopToken& token() const noexcept { return token_; }

  /// Stops this source and those derived from it, and no other. Any thread may call it. A host's
  /// own signal handler may call it too, and should pass its signal so that the exit status shows
  /// it.
  void requestStop(int signal = 0) noexcept;
  void requestStop(StopReason reason) noexcept;
  /// Says when the machine will be gone, as a cloud's notice does. Call it before `requestStop`, so
  /// that the last save and upload can plan for that time. Any thread may call it.
  void setDeadline(std::chrono::steady_clock::time_point deadline) noexcept;
  /// Asks for a checkpoint without a stop. It may be called wherever `requestStop` may.
  void requestSave() noexcept;

  /// These return whether a save, or a report of the position, was requested since the last call.
  /// Only the one thread that serves such requests may call them.
  bool takeSaveRequest() noexcept;
  bool takeReportRequest() noexcept;

 private:
  StopToken token_;
  std::uint64_t savesSeen_ = 0;
  std::uint64_t reportsSeen_ = 0;
};

}  // namespace fermata
