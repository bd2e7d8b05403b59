#include "cli/program.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <typeinfo>

#include "cli/command_line.hpp"
#include "cli/logger.hpp"
#include "cli/printer.hpp"

namespace fermata {
namespace {

/// Installs handlers that are never removed: a signal during `exit` must not change the status.
SignalHandlers& catchSignalsForGood() {
  // If a standard stream is closed, the next file to be opened would take its number, and could
  // receive the log. The substitute must fail as a closed stream would, or output would vanish with
  // status 0.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0)
      ::open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  static SignalHandlers& handlers = *new SignalHandlers(SignalHandlers::Hold{});
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, no child could be waited for.
  return handlers;
}

/// It is never destroyed.
std::vector<std::shared_ptr<void>>& leftToKernel() {
  static auto& objects = *new std::vector<std::shared_ptr<void>>;
  return objects;
}

bool asksForHelp(const Command& command, const Words& words) {
  try {
    return switchIn(readFlags(command, words), "help").value_or(false);
  } catch (const InputError&) {
    return false;  // The command meets the same error, and reports it in its own way.
  }
}

int runCommand(std::span<const Command> table, const std::string& programName, Words words,
               SignalHandlers& handlers) {
  StopSource stop;
  Reporter reporter = makeReporter({}, stop.token());
  try {
    const auto aliased = std::ranges::find(table, programName, &Command::alias);
    if (aliased != table.end() && !programName.empty() &&
        (words.empty() || words[0].starts_with('-')))
      words.emplace(words.begin(), aliased->name);
    const Command& command = takeCommand(table, words);
    const bool help = asksForHelp(command, words);
    if (help || !command.holdsSignals) handlers.obey({});
    Invocation invocation{command, words,    handlers,
                          stop,    reporter, aliased != table.end() && &command == &*aliased};
    if (!help) return command.run(invocation);
    Printer("stdout", stop.token()).print(command.help());
    return kExitFinished;
  } catch (const Stopped&) {
    reporter.info(
        fmt::format("Stopped by {}, before the output was complete", stop.token().reason().name()));
    return stop.token().reason().exitStatus();
  } catch (const Printer::Unread&) {
    return 128 + SIGPIPE;
  } catch (const std::exception& error) {
    handlers.obey({});  // Signals may still be held, and the log may be a full pipe.
    reporter.log(LogLevel::Error, describeError(error));
    return exitStatusFor(error);
  }
}

}  // namespace

const Command& takeCommand(std::span<const Command> table, Words& words) {
  if (words.empty() || words.front().starts_with('-')) return table.front();
  std::vector<std::string_view> names;
  for (const Command& command : table) {
    if (names.emplace_back(command.name) != words.front()) continue;
    words.erase(words.begin());
    return command;
  }
  throw InputError(
      fmt::format("'{}' belongs to no option, and is not one of the commands {} and {}",
                  words.front(), fmt::join(names.begin(), names.end() - 1, ", "), names.back()));
}

std::string describeError(const std::exception& error) {
  // The message of the standard library's `bad_alloc` is only its own name.
  return typeid(error) == typeid(std::bad_alloc) ? "out of memory" : error.what();
}

void leaveToKernel(std::shared_ptr<void> object) { leftToKernel().push_back(std::move(object)); }

int runMain(std::vector<Command> (*makeTable)(), int argc, char** argv) try {
  SignalHandlers& handlers = catchSignalsForGood();
  const int status =
      runCommand(makeTable(), Path(argv[0]).filename(), {argv + 1, argv + argc}, handlers);
  if (leftToKernel().empty()) return status;
  std::fflush(nullptr);
  std::_Exit(status);
} catch (const std::exception& error) {
  std::fprintf(stderr, "Error: %s\n", error.what());
  return kExitFailure;
}

}  // namespace fermata
