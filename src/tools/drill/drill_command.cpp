#include "tools/drill/drill.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "cli/json.hpp"
#include "cli/printer.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/cli/tools.hpp"

namespace fermata::trainer {
namespace {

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

DrillConfig drillConfig(const Invocation& invocation) {
  const Options& options = invocation.options;
  const std::vector<std::string>& command = invocation.command;
  if (command.empty()) throw InputError("give the command to drill after '--'; see --help");
  if (std::none_of(command.begin(), command.end(), [](const std::string& word) {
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
                     .seed = countOption(options, "seed"),
                     .wholeTree = options.flag("whole-tree"),
                     .grace = duration(options, "grace", options.text("grace")),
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

}  // namespace

int runDrill(const Invocation& invocation, const StopToken& stop, const Reporter& reporter) {
  const DrillConfig config = drillConfig(invocation);
  const DrillReport report = drill(config, stop, reporter);
  const double grace = std::chrono::duration<double>(config.grace).count();
  Printer("stdout", stop)
      .print(invocation.options.flag("json")
                 ? jsonObject([&](YAML::Emitter& out) { emitDrill(out, report, grace); })
                 : drillAsText(report, grace));
  return report.broken.empty() ? 0 : kExitFailure;
}

}  // namespace fermata::trainer
