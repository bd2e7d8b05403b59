// Defines the library's exceptions, and the exit status that each one leads to.

#pragma once

#include <exception>
#include <stdexcept>

namespace fermata {

/// These are the exit statuses of a process. A stop by a signal exits with 128 + its number.
inline constexpr int kExitFinished = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitSaveFailed = 74;
inline constexpr int kExitNotMirrored = 75;
inline constexpr int kExitStopped = 143;

/// The options or the input are bad. Nothing was changed.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The state could not be saved. The previous checkpoint is still valid.
class SaveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The state is saved on this machine, but has not reached the mirror. The same command resumes the
/// run: from here if the disk lasts, and otherwise from the mirror's earlier checkpoint.
class NotMirrored : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The run can't continue, but its state is valid. When a batch source, `compute` or `validate`
/// throws this, the scheduler saves, and then throws it again.
class Halted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Another rank of the run has failed, or the leader's save has. That rank knows the cause.
class PeerFailed : public std::runtime_error {
 public:
  explicit PeerFailed(int exitStatus);

  /// Returns the status with which every rank should exit.
  int exitStatus() const noexcept { return exitStatus_; }

 private:
  int exitStatus_;
};

/// Unwinds work that a stop has made pointless. It is not a failure, so let it propagate.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "stopped"; }
};

/// Returns the exit status for a process that ends because of `error`. For `Stopped` that is
/// `kExitStopped`; use `StopReason::exitStatus` to get the signal's own status. Any thread may call
/// it.
int exitStatusFor(const std::exception& error) noexcept;

}  // namespace fermata
