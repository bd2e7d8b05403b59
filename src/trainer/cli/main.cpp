#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "fermata/signals.hpp"

#include "cli/printer.hpp"
#include "trainer/cli/command_line.hpp"
#include "trainer/cli/settings.hpp"
#include "trainer/cli/tools.hpp"
#include "trainer/parallel/mpi_session.hpp"

namespace fermata::trainer {
namespace {

/// Installs handlers that are never removed: a signal during `exit` must not change the status.
SignalHandlers& catchSignalsForGood() {
  // If a standard stream is closed, the next descriptor opened would take its number, and the log.
  // What stands in for it must fail as it would, or output would vanish with status 0.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0)
      ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  static SignalHandlers& handlers = *new SignalHandlers(SignalHandlers::Hold{});
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, no child could be waited for.
  return handlers;
}

int runCommand(const Invocation& invocation, const Settings& settings, StopSource& stop,
               RankGroup* ranks, const Reporter& reporter) {
  const Options& options = invocation.options;
  const Command* command = &options.command();
  if (command == &trainCommand()) reporter.info("Fermata " FERMATA_VERSION);
  for (const std::string& remark : settings.remarks) reporter.info(remark);
  if (command == &trainCommand()) return runTraining(settings, stop, ranks, reporter);
  if (command == &runWorkersCommand()) return runWorkers(invocation, stop, reporter);
  if (command == &drillCommand()) return runDrill(invocation, stop.token(), reporter);
  if (command == &statusCommand()) return runStatus(options, stop.token());
  if (command == &vocabCommand()) {
    runVocab(options, stop.token(), reporter);
  } else {
    (command == &decodeCommand() ? runDecode : runScore)(options, settings, stop.token(), reporter);
  }
  return kExitFinished;
}

/// What --help, --version or --dump-config asks for, if any does.
std::string textToPrint(const Options& options) {
  if (options.flag("help")) return options.command().help();
  if (options.flag("version")) return "Fermata " FERMATA_VERSION "\n";
  return options.has("dump-config") ? options.dump() : "";
}

/// A rank with bad options joins too, so that the others hear of it, and one error is logged.
void joinToFail(MpiSession& session, const std::vector<std::string>& arguments,
                const std::string& error) {
  try {
    session.join(
        {.mpi = std::ranges::count(arguments, "--no-mpi") == 0}, [] { return kExitBadInput; },
        error);
  } catch (const std::runtime_error&) {
    // The first error is the one to tell of.
  }
}

int run(SignalHandlers& handlers, const std::vector<std::string>& arguments) {
  StopSource stop;
  Reporter reporter = makeReporter({}, stop.token());
  MpiSession session(stop, reporter);
  SignalPolicy policy;
  try {
    const Invocation invocation = readOptions(arguments);
    if (const std::string text = textToPrint(invocation.options); !text.empty()) {
      handlers.obey(policy);
      Printer("stdout", stop.token()).print(text);
      return kExitFinished;
    }
    const Settings settings = makeSettings(invocation);
    handlers.obey(policy = settings.signals);
    if (&invocation.options.command() == &trainCommand())
      session.join(settings.ranks, [&] { return settings.quickStatusOf(stop.token()); });
    reporter = session.follows()
                   ? makeFollowerReporter(session.ranks()->rankInfo().rank, stop.token())
                   : makeReporter(settings.log, stop.token());
    return session.leave(runCommand(invocation, settings, stop, session.ranks(), reporter));
  } catch (const Stopped&) {
    reporter.info(
        fmt::format("Stopped by {}, before the output was complete", stop.token().reason().name()));
    return stop.token().reason().exitStatus();
  } catch (const Printer::Unread&) {
    return 128 + SIGPIPE;
  } catch (const std::exception& error) {
    handlers.obey(policy);  // Signals may still be held, and the log may be a full pipe.
    const bool trains = &commandOf(arguments) == &trainCommand();
    const std::string message = trains ? explainInTraining(error) : explain(error);
    if (trains) joinToFail(session, arguments, message);
    return session.leaveAfterError(exitStatusFor(error), message);
  }
}

}  // namespace
}  // namespace fermata::trainer

int main(int argc, char** argv) try {
  fermata::SignalHandlers& handlers = fermata::trainer::catchSignalsForGood();
  return fermata::trainer::run(handlers, {argv + 1, argv + argc});
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return fermata::kExitFailure;
}
