// The options that say when and how a training process stops: signals, notices and limits.
#include <fmt/format.h>
#include <csignal>

#include "cli/output_checks.hpp"
#include "fermata/time_limit.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kStopOptions{
    "Stopping",
    {{"sigterm", Value, "ACTION", nullptr,
      "save-and-exit (the default), exit-immediately, save-and-continue or report"},
     {"sigint", Value, "ACTION", nullptr, "As --sigterm. A second Ctrl-C exits without saving"},
     {"sighup", Value, "ACTION", nullptr,
      "As --sigterm. Under nohup it is ignored unless this is given"},
     {"sigusr1", Value, "ACTION", nullptr, "As --sigterm, but save-and-continue by default"},
     {"sigusr2", Value, "ACTION", nullptr, "As --sigterm"},
     {"stop-exit-code", Value, "N", nullptr,
      "The exit status after a stop, in place of 128 + the signal"},
     {"time-limit", Value, "TIME", nullptr,
      "Stop in time to have saved by then, or by Slurm's end time. 0 for neither"},
     {"stop-file", File, "FILE", nullptr, "Save and stop once this file exists"},
     {"stop-file-exit-code", Value, "N", nullptr,
      "The exit status of a stop while that file exists, so that no scheduler restarts it"},
     {"grace", Value, "TIME", nullptr,
      "End within this time of a stop, with status 74 if the save can't make it"},
     {"preemption-notice", Value, "CLOUD", nullptr,
      "Stop when aws, gcp or azure gives notice that it takes this machine away"}}};

namespace {

SignalPolicy signalPolicy(const Options& options) {
  using enum SignalAction;
  SignalPolicy policy;
  for (const auto& [name, signal] : {std::pair{"sigterm", SIGTERM},
                                     {"sigint", SIGINT},
                                     {"sighup", SIGHUP},
                                     {"sigusr1", SIGUSR1},
                                     {"sigusr2", SIGUSR2}}) {
    if (!options.has(name)) continue;
    policy.actions[signal] =
        options.choice<SignalAction>(name, {{"save-and-exit", SaveAndExit},
                                            {"exit-immediately", ExitImmediately},
                                            {"save-and-continue", SaveAndContinue},
                                            {"report", Report}});
  }
  if (options.has("stop-exit-code")) policy.exitStatus = options.integer("stop-exit-code", 0, 255);
  return policy;
}

/// --time-limit counts from now. Slurm's end time is a limit too, unless --time-limit is 0.
std::optional<StopTriggers::Clock::time_point> deadline(const Options& options, Words& remarks) {
  std::optional<std::chrono::milliseconds> limit;
  if (options.has("time-limit")) limit = options.duration("time-limit");
  if (limit && limit->count() == 0) return std::nullopt;
  const auto remark = [&](LogLevel /*level*/, std::string_view line) {
    remarks.emplace_back(line);
  };
  if (const auto left = timeLeftInSlurm(remark)) {
    remarks.push_back(fmt::format(
        "Slurm ends the job in {} s, which is a time limit; --time-limit 0 leaves it aside",
        std::chrono::floor<std::chrono::seconds>(*left).count()));
    limit = std::min(*left, limit.value_or(*left));
  }
  return limit ? std::optional(StopTriggers::Clock::now() + *limit) : std::nullopt;
}

}  // namespace

void readStopOptions(const Options& options, Settings& settings) {
  settings.signals = signalPolicy(options);
  if (options.has("stop-file")) settings.limits.file = options.text("stop-file");
  if (!settings.limits.file.empty()) requireFolderOf(options, "stop-file");
  settings.limits.deadline = deadline(options, settings.remarks);
  if (options.has("grace")) settings.grace = options.duration("grace");
  if (options.has("preemption-notice")) {
    settings.cloud =
        options.parse("preemption-notice", parseCloud, options.text("preemption-notice"));
  }
  if (!options.has("stop-file-exit-code")) return;
  if (!options.has("stop-file")) throw options.error("stop-file-exit-code", "needs a --stop-file");
  settings.stopFileStatus = options.integer("stop-file-exit-code", 0, 255);
}

}  // namespace fermata::trainer
