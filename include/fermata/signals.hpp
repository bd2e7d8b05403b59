// Catches signals such as SIGTERM, and turns them into a stop, a save or a report.

#pragma once

#include <csignal>
#include <map>
#include <optional>

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

enum class SignalAction {
  SaveAndExit,      ///< Stops every `StopSource` that follows the signals.
  ExitImmediately,  ///< Ends the process from the handler. The last checkpoint stays valid.
  SaveAndContinue,
  Report,  ///< Logs the run's position.
};

struct SignalPolicy {
  /// Overrides the action of SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2 or SIGXCPU. The default is
  /// `SaveAndContinue` for SIGUSR1, and `SaveAndExit` for the others. A signal that was being
  /// ignored, as under `nohup`, stays ignored unless it is listed here.
  std::map<int, SignalAction> actions = {};
  /// The status of an immediate exit. By default it is 128 + the signal's number.
  std::optional<int> exitStatus = {};
  /// If this is set, the child of a fork keeps these handlers, so a signal to the whole job doesn't
  /// end it. Use it for workers that the save needs, and that the host ends itself.
  bool childrenOutlastSignals = false;
};

/// Catches the signals that `SignalPolicy` lists for as long as it lives, and unblocks them in the
/// calling thread.
///
/// Each handler sets a process-wide flag, and then calls any handler that the host had installed. A
/// repeated stop signal changes nothing, except that a second SIGINT exits at once if it comes 0.1
/// s or more after the first. The destructor restores the handlers and the signal mask, and clears
/// the flags. A source that has seen a stop stays stopped. Create, use and destroy the object on
/// one thread.
///
/// The child of a fork gets the earlier handlers back, unless the policy says otherwise. If SIGPIPE
/// and SIGXFSZ have no handler, they no longer end the process, and the write fails instead. So the
/// save still happens when the reader of a log pipe has died.
///
/// One object serves all runs of a process, and creating a second throws `std::logic_error`. With
/// several runs, keep it in `main`, so that a signal between two runs stops the second.
class SignalHandlers {
 public:
  /// Throws `std::invalid_argument` if `policy` names any other signal.
  explicit SignalHandlers(const SignalPolicy& policy = {});

  /// Holds signals back until `obey` is called. Use it on the first line of `main`, before the
  /// options are read.
  struct Hold {};
  explicit SignalHandlers(Hold);

  SignalHandlers(const SignalHandlers&) = delete;
  SignalHandlers& operator=(const SignalHandlers&) = delete;
  ~SignalHandlers();

  /// Applies `policy`, and acts on the signals held so far. It fails as the constructor does.
  void obey(const SignalPolicy& policy);
};

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
