#include "trainer/cli/stop_settings.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdlib>

#include "base/number.hpp"
#include "trainer/cli/output_checks.hpp"
#include "trainer/cli/shared_settings.hpp"

namespace fermata::trainer {
namespace {

std::optional<std::chrono::milliseconds> timeLeftInSlurm(std::vector<std::string>& remarks) {
  using namespace std::chrono;
  const char* given = std::getenv("SLURM_JOB_END_TIME");
  if (given == nullptr) return std::nullopt;
  const seconds end(parseNumber<std::uint32_t>(given).value_or(0));
  const auto left = floor<milliseconds>(end - system_clock::now().time_since_epoch());
  if (left.count() <= 0) {
    // The job is still running, so its limit has been raised, or the variable is another job's.
    remarks.push_back(
        fmt::format("SLURM_JOB_END_TIME '{}' is no time to come, and is left aside", given));
    return std::nullopt;
  }
  remarks.push_back(fmt::format(
      "Slurm ends the job in {} s, which is a time limit; --time-limit 0 leaves it aside",
      floor<seconds>(left).count()));
  return left;
}

}  // namespace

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

std::optional<int> stopFileStatus(const Options& options) {
  constexpr const char* kName = "stop-file-exit-code";
  if (!options.has(kName)) return std::nullopt;
  if (!options.has("stop-file")) throw options.error(kName, "needs a --stop-file");
  return options.integer(kName, 0, 255);
}

StopTriggers::Options stopLimits(const Options& options, std::vector<std::string>& remarks) {
  StopTriggers::Options limits{.file = options.has("stop-file") ? options.text("stop-file") : ""};
  if (!limits.file.empty()) requireFolderOf(options, "stop-file");
  std::optional<std::chrono::milliseconds> limit;
  if (options.has("time-limit"))
    limit = duration(options, "time-limit", options.text("time-limit"));
  if (limit && limit->count() == 0) return limits;
  if (const auto left = timeLeftInSlurm(remarks)) limit = std::min(*left, limit.value_or(*left));
  if (limit) limits.deadline = StopTriggers::Clock::now() + *limit;
  return limits;
}

}  // namespace fermata::trainer
