#pragma once

#include <exception>
#include <stdexcept>

namespace fermata {

/// Process exit statuses. A stop by signal gives 128 + the signal's number.
inline constexpr int kExitFinished = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitSaveFailed = 74;
inline constexpr int kExitStopped = 143;

/// Bad options or input. Nothing was changed.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The state could not be saved. The previous checkpoint stands.
class SaveError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The run can't go on, but its state is sound. When a batch source, `compute` or `validate` throws
/// it, the scheduler saves, and then passes it on.
class Halted : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Another rank of the run has failed, or the leader's save has. That rank knows the cause.
class PeerFailed : public std::runtime_error {
 public:
  explicit PeerFailed(int exitStatus);

  /// The one with which every rank should exit.
  int exitStatus() const noexcept { return exitStatus_; }

 private:
  int exitStatus_;
};

/// Unwinds work that a stop has made pointless. It is no failure: let it pass.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "stopped"; }
};

/// The status with which a process that ends on `error` should exit. For `Stopped` it is
/// `kExitStopped`; `StopReason::exitStatus` also tells the signals apart. Any thread may call it.
int exitStatusFor(const std::exception& error) noexcept;

}  // namespace fermata
