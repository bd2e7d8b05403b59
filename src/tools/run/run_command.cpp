// `fermata run`: its options, and how they become a plan for each worker.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <sstream>

#include "base/number.hpp"
#include "base/text.hpp"
#include "cli/command_line.hpp"
#include "cli/logger.hpp"
#include "cli/output_checks.hpp"
#include "tools/run/launcher.hpp"
#include "tools/tools.hpp"

namespace fermata::tools {
namespace {

using enum OptionKind;

const OptionGroup kWorkerOptions{
    "For each command. The first one's are the others' defaults",
    {{"copies", Value, "N", "1", "How many workers run the command", 'n'},
     {"cpus", Value, "N", nullptr, "CPUs for each. By default an equal share, and at least one"},
     {"gpus", Value, "N", nullptr,
      "GPUs for each. By default an equal share, and at least one if there are any"},
     {"output", File, "FILE", nullptr,
      "Append both outputs of each to this file, as in logs/{worker}.log", 'o'},
     {"wrap", Text, "COMMAND", "",
      "Run each inside this tool, as in 'valgrind -q' or 'perf record -o {worker}.data'"}}};

const OptionGroup kLauncherOptions{
    "For all",
    {kHelpOption,
     {"cpu-list", Values, "LIST", nullptr,
      "The CPUs to lease out, as in 0-3,8. By default what affinity and cgroup allow"},
     {"gpu-list", Values, "LIST", nullptr,
      "The GPUs, as in 0,1. By default those of CUDA_VISIBLE_DEVICES, or all"},
     {"grace", Value, "TIME", "25", "After a stop, kill what still runs this much later"},
     {"stop-signal", Value, "NAME", nullptr,
      "Stop workers by TERM, INT, HUP, USR1 or USR2, whichever signal came. mpirun needs USR2"},
     {"preemption-notice", Value, "CLOUD", nullptr,
      "Stop the workers on the notice of aws, gcp or azure, and give them until its deadline"},
     {"fail-fast", Flag, "", "false", "Stop all workers once one has failed"},
     {"stop-exit-code", Value, "N", nullptr,
      "The status of a stop: the workers' too, beside 128 + the signal"},
     {"quiet", Flag, "", "false", "Log nothing but errors"}}};

constexpr int kMaxCopies = 10'000;

struct WorkerCommand {
  Options options;
  Words words;
};

WorkerCommand laterCommand(const Options& first, const Words& words) {
  if (words.empty() || !words.front().starts_with('-')) return {first, words};
  const Words command = innerCommand(first.command(), words);
  const GivenOptions flags = readFlags(first.command(), words);
  const Options options = first.with(flags);
  for (const GivenOption& flag : flags) {
    if (std::ranges::count(kWorkerOptions.options, flag.name, &OptionSpec::name) == 0)
      throw options.error(flag.name, "is for all workers, so it goes before the first '--'");
  }
  return {options, command};
}

std::vector<WorkerCommand> workerCommands(const Options& options, const Words& words) {
  std::vector<WorkerCommand> commands;
  for (auto begin = words.begin();; ++begin) {
    const auto end = std::find(begin, words.end(), ":::");
    commands.push_back(commands.empty() ? WorkerCommand{options, {begin, end}}
                                        : laterCommand(options, {begin, end}));
    if (commands.back().words.empty())
      throw InputError("give a command to run after '--', and after each ':::'; see --help");
    if (end == words.end()) return commands;
    begin = end;
  }
}

/// Returns the items of a list such as "0-3,8", with each range expanded. Spaces may separate items
/// too.
Words itemsOf(const Options& options, std::string_view name) {
  Words items;
  std::istringstream list(fmt::format("{},", fmt::join(options.list(name, 1, SIZE_MAX), ",")));
  for (std::string item; std::getline(list, item, ',');) {
    const std::size_t dash = item.find('-');
    const auto first = parseNumber<std::uint16_t>(item.substr(0, dash));
    const auto last = parseNumber<std::uint16_t>(item.substr(dash + 1));
    if (name == "gpu-list" && (item.starts_with("GPU-") || item.starts_with("MIG-"))) {
      items.push_back(item);
    } else if (first && last && *first <= *last) {
      for (int number = *first; number <= *last; ++number) items.push_back(std::to_string(number));
    } else {
      throw options.error(name,
                          fmt::format("takes numbers and ranges, as in 0-3,8, not '{}'", item));
    }
  }
  std::set<std::string> seen;
  for (const std::string& item : items) {
    if (!seen.insert(item).second) throw options.error(name, fmt::format("has {} twice", item));
  }
  return items;
}

Resources capacityOf(const Options& options) {
  Resources capacity = availableResources();
  if (options.has("gpu-list")) capacity.gpus = itemsOf(options, "gpu-list");
  if (!options.has("cpu-list")) return capacity;
  capacity.cpus.clear();
  for (const std::string& cpu : itemsOf(options, "cpu-list")) {
    if (!mayUseCpu(capacity.cpus.emplace_back(std::stoi(cpu))))
      throw options.error("cpu-list",
                          fmt::format("has CPU {}, which no process here may use", cpu));
  }
  return capacity;
}

std::size_t copiesOf(const WorkerCommand& command) {
  return command.options.integer("copies", 1, kMaxCopies);
}

/// Returns how many CPUs or GPUs each command's workers get. Workers that ask for no number share
/// what the others leave.
std::vector<std::size_t> sharesOf(const std::vector<WorkerCommand>& commands, const char* name,
                                  int least, std::size_t capacity) {
  std::vector<std::size_t> shares;
  std::size_t left = capacity;
  std::size_t silent = 0;
  for (const WorkerCommand& command : commands) {
    const Options& options = command.options;
    shares.push_back(options.has(name) ? options.size(name, least) : 0);
    if (shares.back() > capacity) {
      throw options.error(name, fmt::format("{} can never be granted, since the capacity is {}",
                                            shares.back(), capacity));
    }
    left -= std::min(left, shares.back() * copiesOf(command));
    silent += options.has(name) ? 0 : copiesOf(command);
  }
  for (std::size_t i = 0; i < commands.size() && silent > 0 && capacity > 0; ++i) {
    if (!commands[i].options.has(name)) shares[i] = std::max<std::size_t>(1, left / silent);
  }
  return shares;
}

std::string numbered(const std::string& text, std::size_t worker) {
  return replaceAll(text, "{worker}", std::to_string(worker));
}

/// Splits --wrap into words at spaces. A word that starts with a quote ends at the next such quote
/// that has no backslash before it.
Words wrapperOf(const Options& options) {
  const std::string& text = options.text("wrap");
  constexpr const char* kSpaces = " \t\r\n";
  Words words;
  for (std::size_t at = 0; (at = text.find_first_not_of(kSpaces, at)) != std::string::npos;) {
    const std::string quote(1, text[at]);
    const bool quoted = quote == "'" || quote == "\"";
    std::size_t end = quoted ? text.find(quote, ++at) : text.find_first_of(kSpaces, at);
    while (quoted && end != std::string::npos && text[end - 1] == '\\')
      end = text.find(quote, end + 1);
    if (quoted && end == std::string::npos)
      throw options.error("wrap", "has a quote that is never closed");
    const std::string word = text.substr(at, end - at);
    words.push_back(quoted ? replaceAll(word, "\\" + quote, quote) : word);
    at = quoted ? end + 1 : end;
  }
  return words;
}

WorkerPlan planOf(const WorkerCommand& command, std::size_t worker, Bundle bundle) {
  const Options& options = command.options;
  WorkerPlan plan{.command = wrapperOf(options),
                  .bundle = bundle,
                  .limitsGpus = bundle.gpus > 0 || options.has("gpus")};
  plan.command.insert(plan.command.end(), command.words.begin(), command.words.end());
  for (std::string& word : plan.command) word = numbered(word, worker);
  if (!options.has("output") || options.text("output").empty()) return plan;
  plan.output = numbered(options.text("output"), worker);
  const Options own = options.with({{"output", {plan.output}}});
  requireFolderOf(own, "output");
  requireSafeOutput(own, "output");
  return plan;
}

int runWorkers(Invocation& invocation) {
  const Words words = innerCommand(invocation.command, invocation.words);
  const Options options(invocation.command, readFlags(invocation.command, invocation.words));
  const Reporter reporter = makeReporter({.quiet = options.flag("quiet")}, invocation.stop.token());
  const std::vector<WorkerCommand> commands = workerCommands(options, words);
  LaunchConfig config{.capacity = capacityOf(options),
                      .grace = options.duration("grace"),
                      .failFast = options.flag("fail-fast")};
  if (config.grace.count() == 0) throw options.error("grace", "must be above 0");
  if (options.has("stop-exit-code")) config.stopStatus = options.integer("stop-exit-code", 0, 255);
  if (options.has("preemption-notice")) {
    config.cloud =
        options.parse("preemption-notice", parseCloud, options.text("preemption-notice"));
  }
  if (options.has("stop-signal"))
    config.stopSignal = options.choice<int>("stop-signal", {{"TERM", SIGTERM},
                                                            {"INT", SIGINT},
                                                            {"HUP", SIGHUP},
                                                            {"USR1", SIGUSR1},
                                                            {"USR2", SIGUSR2}});
  const auto isMpirun = [](const WorkerCommand& command) {
    const Path name = Path(command.words[0]).stem();
    return name == "mpirun" || name == "mpiexec";
  };
  if (config.stopSignal == 0 && std::ranges::any_of(commands, isMpirun))
    reporter.warn(
        "Open MPI's mpirun kills its ranks soon after a SIGTERM; --stop-signal USR2 lets them "
        "save");
  const auto cpus = sharesOf(commands, "cpus", 1, config.capacity.cpus.size());
  const auto gpus = sharesOf(commands, "gpus", 0, config.capacity.gpus.size());
  for (std::size_t i = 0; i < commands.size(); ++i) {
    for (std::size_t copy = 0; copy < copiesOf(commands[i]); ++copy)
      config.workers.push_back(planOf(commands[i], config.workers.size(), {cpus[i], gpus[i]}));
  }
  const int status = launch(config, invocation.stop, reporter);
  // One worker's status 2 says nothing of what the others have changed.
  const bool ambiguous = status == kExitBadInput && config.stopStatus != kExitBadInput;
  return ambiguous && config.workers.size() > 1 ? kExitFailure : status;
}

}  // namespace

Command runCommand() {
  return {.name = "run",
          .introduction =
              R"(Usage: fermata run [OPTION...] -- COMMAND... [::: [OPTION... --] COMMAND...]...

Runs commands on this machine, each on CPUs and GPUs of its own, and is fit to be a container's first
process. A worker whose lease isn't free waits its turn. {worker} stands for its number, from 0.
)",
          .closing = R"(
SIGTERM, SIGINT, SIGHUP and SIGQUIT stop the workers: the signal goes to their whole process trees,
and no more are started. SIGUSR2 is only passed on, and SIGUSR1 only to processes that handle it.

It exits with the status of the first worker to fail; or else with that of a stop, if any worker was
stopped or never started; or else with 0. Bad options give 2. A training that uses Fermata reports
its own status, past any shell, mpirun or torchrun: 143 if its work was saved, 74 if it wasn't,
and 75 if it was saved but has not reached its mirror.
)",
          .groups = {kWorkerOptions, kLauncherOptions},
          .run = runWorkers,
          .takesCommand = true};
}

}  // namespace fermata::tools
