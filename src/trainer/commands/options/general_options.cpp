// The options that all of the trainer's commands have: config files and the log.

#include "cli/printer.hpp"
#include "trainer/commands/file_collisions.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kGeneralOptions{
    "General",
    {kHelpOption,
     {"version", Flag, "", nullptr, "Print the version and exit"},
     {"config", Texts, "FILE...", nullptr,
      "YAML files of options. Later ones win, and flags win over all", 'c'},
     {"relative-paths", Flag, "", "false", "Paths in a config file start from that file's folder"},
     {"dump-config", Value, "[WHAT]", nullptr,
      "Print the options as YAML and exit: full (when bare), minimal or expand", 0, "full"},
     {"log", File, "FILE", "", "Append the log to this file too"},
     {"log-level", Value, "LEVEL", "info", "trace, debug, info, warn, err, critical or off"},
     {"quiet", Flag, "", "false", "Log nothing but errors to standard error"}}};

LogConfig logConfig(const Options& options) {
  for (const char* log : {"log", "valid-log"}) {
    if (options.has(log)) requireOutputApart(options, log);
  }
  using enum LogLevel;
  return {.file = options.text("log"),
          .validationFile = options.has("valid-log") ? options.text("valid-log") : "",

          .quiet = options.flag("quiet"),
          .least = options.choice<LogLevel>("log-level", {{"trace", Info},
                                                          {"debug", Info},
                                                          {"info", Info},
                                                          {"warn", Warning},
                                                          {"err", Error},
                                                          {"error", Error},
                                                          {"critical", Error},
                                                          {"off", Error}})};
}

std::string textToPrint(const Options& options) {
  if (options.flag("version")) return "Fermata " FERMATA_VERSION "\n";
  return options.has("dump-config") ? dumpConfig(options) : "";
}

std::function<int(Invocation&)> withGeneralOptions(void (*body)(const Options&, const StopToken&,
                                                                const Reporter&)) {
  return [body](Invocation& invocation) {
    const StopToken& stop = invocation.stop.token();
    const Config config = readOptions(invocation.command, invocation.words);
    if (const std::string text = textToPrint(config.options); !text.empty()) {
      Printer("stdout", stop).print(text);
    } else {
      invocation.reporter = makeReporter(logConfig(config.options), stop);
      for (const std::string& remark : config.remarks) invocation.reporter.info(remark);
      body(config.options, stop, invocation.reporter);
    }
    return kExitFinished;
  };
}

}  // namespace fermata::trainer
