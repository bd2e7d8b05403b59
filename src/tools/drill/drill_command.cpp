// `fermata drill`: its options.
#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "cli/command_line.hpp"
#include "cli/printer.hpp"
#include "tools/drill/drill.hpp"
#include "tools/tools.hpp"

namespace fermata::tools {
namespace {

using enum OptionKind;

const OptionGroup kDrillOptions{
    "Options",
    {kHelpOption,
     {"compare", Texts, "PATH...", nullptr, "Compare only these files or folders within {dir}"},
     {"ignore", Texts, "PATTERN...", nullptr, "Don't compare these, as in 'metrics*.csv'"},
     {"signals", Value, "N", "20", "How many to send", 'n'},
     {"kill-share", Value, "P", "0.4", "The share of them that are SIGKILL"},
     {"seed", Value, "N", "1", "Seed of their moments"},
     {"whole-tree", Flag, "", nullptr,
      "Signal all descendants too, as Slurm does; with false, the command alone. By default both"},
     {"grace", Value, "TIME", "10", "The seconds from SIGTERM to SIGKILL that a stop must meet"},
     {"stop-status", Value, "N", "143",
      "The status of a stop. With 'signal', it may also die of the SIGTERM"},
     {"dir", File, "DIR", ".",
      "Where the drill makes its folder: best on the disk that the job will use"},
     {"keep", Flag, "", "false", "Keep that folder, with runs and logs, even if the drill passes"},
     {"json", Flag, "", "false", "Print one JSON object"}}};

std::vector<Path> comparedPaths(const Options& options) {
  if (!options.has("compare")) return {};
  std::vector<Path> paths;
  for (const std::string& given : options.list("compare", 1, SIZE_MAX)) {
    const Path path =
        given.starts_with(kFolderMark) ? "." + given.substr(kFolderMark.size()) : given;
    paths.push_back(path.lexically_normal());
    if (path.empty() || path.is_absolute() || *paths.back().begin() == "..")
      throw options.error("compare", fmt::format("takes paths within {{dir}}, not '{}'", given));
  }
  return paths;
}

std::vector<std::string> ignoredPatterns(const Options& options) {
  if (!options.has("ignore")) return {};
  std::vector<std::string> patterns = options.list("ignore", 1, SIZE_MAX);
  for (std::string& pattern : patterns) {
    if (pattern.starts_with(std::string(kFolderMark) + "/"))
      pattern.erase(0, kFolderMark.size() + 1);
  }
  return patterns;
}

DrillConfig drillConfig(const Options& options, const Words& command) {
  if (command.empty()) throw InputError("give the command to drill after '--'; see --help");
  if (std::ranges::none_of(command, [](const std::string& word) {
        return word.find(kFolderMark) != std::string::npos;
      })) {
    throw InputError(
        "the command must name its output folder as {dir}, so that each run gets one of its own");
  }
  const bool mayDie = options.text("stop-status") == "signal";
  DrillConfig config{.command = command,
                     .compare = comparedPaths(options),
                     .ignore = ignoredPatterns(options),
                     .parent = options.text("dir"),
                     .keep = options.flag("keep"),
                     .signals = options.integer("signals", 1, INT_MAX),
                     .killShare = options.real("kill-share", Range::NotNegative),
                     .seed = options.count("seed"),
                     .wholeTree = options.has("whole-tree")
                                      ? std::optional(options.flag("whole-tree"))
                                      : std::nullopt,
                     .grace = options.duration("grace"),
                     .stopStatus = mayDie ? kExitStopped : options.integer("stop-status", 1, 255),
                     .mayDieOfTerm = mayDie};
  if (config.killShare > 1) throw options.error("kill-share", "takes a number from 0 to 1");
  if (config.grace.count() == 0) throw options.error("grace", "must be above 0");
  return config;
}

int runDrill(Invocation& invocation) {
  const Words command = innerCommand(invocation.command, invocation.words);
  const Options options(invocation.command, readFlags(invocation.command, invocation.words));
  const StopToken& stop = invocation.stop.token();
  const DrillConfig config = drillConfig(options, command);
  const DrillReport report = drill(config, stop, invocation.reporter);
  const auto format = options.flag("json") ? reportAsJson : reportAsText;
  Printer("stdout", stop).print(format(report, invocation.words));
  return report.faults.empty() ? 0 : kExitFailure;
}

}  // namespace

Command drillCommand() {
  return {.name = "drill",
          .introduction = R"(Usage: fermata drill [OPTION...] -- COMMAND...

Finds out whether a training command, Fermata's or any other, is safe to preempt. The command names
its output folder as {dir}. It runs twice undisturbed, and then in new folders under SIGTERMs and
SIGKILLs, with a restart after each. The signals follow its progress, and are aimed at its saves.
)",
          .closing = R"(
It compares every file in {dir}, except *.log and those in which two undisturbed runs differ. npz,
safetensors and torch.save files are compared by their tensors.

It exits with 0 if the command passes, and with 1 if a promise is broken, the command isn't
repeatable or no signal landed in mid-run. If the command fails even undisturbed, it exits with 2.
)",
          .groups = {kDrillOptions},
          .run = runDrill,
          .takesCommand = true};
}

}  // namespace fermata::tools
