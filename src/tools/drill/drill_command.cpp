// `fermata drill`: its options, and its report as text or JSON.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "base/number.hpp"
#include "cli/command_line.hpp"
#include "cli/json.hpp"
#include "cli/logger.hpp"
#include "cli/printer.hpp"
#include "tools/drill/drill.hpp"
#include "tools/tools.hpp"

namespace fermata::tools {
namespace {

using enum OptionKind;

const OptionGroup kDrillOptions{
    "Options",
    {kHelpOption,
     {"compare", Texts, "PATH...", nullptr,
      "Files or folders within {dir} that must come out the same"},
     {"signals", Value, "N", "20", "How many to send", 'n'},
     {"kill-share", Value, "P", "0.25", "The share of them that are SIGKILL"},
     {"seed", Value, "N", "1", "Seed of their kinds and moments"},
     {"whole-tree", Flag, "", "false",
      "Signal the command's descendants too, as Slurm does in a step"},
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
                     .parent = options.text("dir"),
                     .keep = options.flag("keep"),
                     .signals = options.integer("signals", 1, INT_MAX),
                     .killShare = options.real("kill-share", Range::NotNegative),
                     .seed = options.count("seed"),
                     .wholeTree = options.flag("whole-tree"),
                     .grace = options.duration("grace"),
                     .stopStatus = mayDie ? kExitStopped : options.integer("stop-status", 1, 255),
                     .mayDieOfTerm = mayDie};
  if (config.killShare > 1) throw options.error("kill-share", "takes a number from 0 to 1");
  if (config.grace.count() == 0) throw options.error("grace", "must be above 0");
  return config;
}

double medianOf(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

std::string drillAsText(const DrillReport& report, double grace) {
  std::string text;
  const auto row = [&](const char* title, const std::vector<std::string>& lines) {
    for (const std::string& line : lines)
      text += fmt::format("{:14}{}\n", std::exchange(title, ""), printable(line));
  };
  row("Runs", {fmt::format("{:.1f} s undisturbed, and {:.1f} s for {} round{} of restarts",
                           report.undisturbedSeconds, report.disturbedSeconds, report.rounds,
                           report.rounds == 1 ? "" : "s")});
  row("Signals", {fmt::format("{} SIGTERM and {} SIGKILL, {} of them in mid-run", report.terms,
                              report.kills, report.inMidRun)});
  if (!report.secondsToStop.empty()) {
    row("Time to stop",
        {fmt::format("median {:.3f} s, worst {:.3f} s, {} beyond the grace of {:g} s",
                     medianOf(report.secondsToStop), report.secondsToStop.back(), report.lateStops,
                     grace)});
  }
  std::vector<std::string> lines;
  lines.reserve(report.endings.size());
  for (const auto& [ending, times] : report.endings)
    lines.push_back(fmt::format("{} after {}", times, ending));
  row("Endings", std::exchange(lines, {}));
  row("Left behind",
      {report.leftovers.empty() ? "no process"
                                : fmt::to_string(fmt::join(report.leftovers, ", "))});
  for (const auto& [name, same] : report.identical)
    lines.push_back(fmt::format("{} {}", name, same ? "is identical" : "DIFFERS, or is missing"));
  row("Outputs", lines);
  if (!report.kept.empty()) row("Runs and logs", {report.kept.string()});
  row("FAILED", {report.broken.begin(), report.broken.end()});
  if (report.mayKeepNoProgress) {
    row("WARNING", {"restarts may keep no progress: the last took as long as a whole run"});
  }
  if (report.broken.empty())
    row("Passed", {fmt::format("no promise was broken{}",
                               report.inMidRun < 5
                                   ? ", but few signals landed in mid-run; give more --signals"
                                   : "")});
  return text;
}

void emitDrill(YAML::Emitter& out, const DrillReport& report, double grace) {
  out.SetDoublePrecision(6);
  out << "passed" << report.broken.empty() << "broken" << report.broken;
  out << "may_keep_no_progress" << report.mayKeepNoProgress;
  out << "undisturbed_seconds" << report.undisturbedSeconds;
  out << "disturbed_seconds" << report.disturbedSeconds << "rounds" << report.rounds;
  out << "sigterms" << report.terms << "sigkills" << report.kills;
  out << "in_mid_run" << report.inMidRun << "seconds_to_stop";
  if (report.secondsToStop.empty()) {
    out << YAML::Null;
  } else {
    out << std::map<std::string, double>{{"median", medianOf(report.secondsToStop)},
                                         {"worst", report.secondsToStop.back()}};
  }
  out << "grace_seconds" << grace << "beyond_grace" << report.lateStops;
  out << "endings" << report.endings << "leftovers" << report.leftovers;
  out << "identical" << report.identical << "folder";
  report.kept.empty() ? out << YAML::Null : out << report.kept.string();
}

int runDrill(Invocation& invocation) {
  const Words command = innerCommand(invocation.command, invocation.words);
  const Options options(invocation.command, readFlags(invocation.command, invocation.words));
  const StopToken& stop = invocation.stop.token();
  const DrillConfig config = drillConfig(options, command);
  const DrillReport report = drill(config, stop, invocation.reporter);
  const double grace = secondsIn(config.grace);
  Printer("stdout", stop)
      .print(options.flag("json")
                 ? jsonObject([&](YAML::Emitter& out) { emitDrill(out, report, grace); })
                 : drillAsText(report, grace));
  return report.broken.empty() ? 0 : kExitFailure;
}

}  // namespace

Command drillCommand() {
  return {.name = "drill",
          .introduction = R"(Usage: fermata drill [OPTION...] -- COMMAND...

Finds out whether a training command, Fermata's or any other, is safe to preempt. The command names
its output folder as {dir}. It runs once undisturbed, and then in other folders under SIGTERMs and
SIGKILLs, with a restart after each.
)",
          .closing = R"(
Without --compare, it compares the files that the command names within {dir}, or else all files
there, but none that ends in .log.

It exits with 0, with 1 if a promise is broken or no signal landed in mid-run, or with 2 if the
command fails even undisturbed.
)",
          .groups = {kDrillOptions},
          .run = runDrill,
          .takesCommand = true};
}

}  // namespace fermata::tools
