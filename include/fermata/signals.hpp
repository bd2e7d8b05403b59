#pragma once

#include <csignal>
#include <map>
#include <optional>

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

enum class SignalAction {
  SaveAndExit,      ///< Stops every `StopSource` that follows the signals.
  ExitImmediately,  ///< Ends the process from the handler. The last checkpoint stands.
  SaveAndContinue,
  Report,  ///< Logs the position.
};

struct SignalPolicy {
  /// Overrides, by signal number, for SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 and SIGXCPU.
  /// SIGUSR1 defaults to `SaveAndContinue` and the others to `SaveAndExit`, except that a signal
  /// which was being ignored, as under `nohup`, stays so unless it is listed here.
  std::map<int, SignalAction> actions = {};
  /// The status of an immediate exit, in place of 128 + the signal.
  std::optional<int> exitStatus = {};
  /// The child of a fork keeps these handlers, so a signal to the whole job doesn't end it. That
  /// suits workers that the save needs, and that the host ends itself.
  bool childrenOutlastSignals = false;
};

/// Catches the signals above for as long as it lives, and unblocks them in the calling thread.
///
/// Each handler sets a process-wide flag, then calls the handler that the host had installed, if
/// any. A repeated stop signal changes nothing, except that a second SIGINT, 0.1 s or more after
/// the first, exits at once. The destructor restores handlers and mask and clears the flags; a
/// source that has seen a stop keeps it. Create, use and destroy the object on one thread.
///
/// The child of a fork gets the earlier handlers back, unless the policy says otherwise. SIGPIPE
/// and SIGXFSZ, if they have no handler, no longer end the process: the write fails instead. So a
/// log pipe whose reader has died doesn't cost the save.
///
/// There is one per process, for any number of runs: a second throws `std::logic_error`. With
/// several runs keep it in `main`, so that a signal between two of them stops the second.
class SignalHandlers {
 public:
  /// Throws `std::invalid_argument` if `policy` names any other signal.
  explicit SignalHandlers(const SignalPolicy& policy = {});

  /// Holds signals until `obey`: for the first line of `main`, before options are read.
  struct Hold {};
  explicit SignalHandlers(Hold);

  SignalHandlers(const SignalHandlers&) = delete;
  SignalHandlers& operator=(const SignalHandlers&) = delete;
  ~SignalHandlers();

  /// Puts `policy` in force, and acts on the signals held so far. Fails as the constructor does.
  void obey(const SignalPolicy& policy);
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
