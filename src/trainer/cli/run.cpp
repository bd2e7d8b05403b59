#include <fmt/format.h>

#include <CLI/StringTools.hpp>
#include <algorithm>

#include "trainer/cli/shared_settings.hpp"
#include "trainer/cli/tools.hpp"
#include "trainer/formats/number.hpp"
#include "trainer/launch/launcher.hpp"

namespace fermata::trainer {
namespace {

using Words = std::vector<std::string>;

constexpr int kMostCopies = 10'000;

struct WorkerCommand {
  Options options;
  Words words;
};

WorkerCommand laterCommand(const Options& first, Words words) {
  if (words.empty() || !words.front().starts_with('-')) return {first, words};
  Words command = takeInnerCommand(launchCommand(), words);
  const std::vector<GivenOption> flags = readFlags(launchCommand(), words);
  const Options options = first.with(flags);
  const std::span<const OptionSpec> forEach = launchCommand().groups.front().options;
  for (const GivenOption& flag : flags) {
    if (std::ranges::count(forEach, flag.name, &OptionSpec::name) == 0)
      throw options.error(flag.name, "is for all workers, so it goes before the first '--'");
  }
  return {options, command};
}

std::vector<WorkerCommand> workerCommands(const Invocation& invocation) {
  std::vector<WorkerCommand> commands;
  const Words& words = invocation.command;
  for (auto begin = words.begin();; ++begin) {
    const auto end = std::find(begin, words.end(), ":::");
    commands.push_back(commands.empty() ? WorkerCommand{invocation.options, {begin, end}}
                                        : laterCommand(invocation.options, {begin, end}));
    if (commands.back().words.empty())
      throw InputError("give a command to run after '--', and after each ':::'; see --help");
    if (end == words.end()) return commands;
    begin = end;
  }
}

/// They may be parted by commas or by spaces.
Words itemsOf(const Options& options, std::string_view name) {
  return CLI::detail::split(fmt::to_string(fmt::join(options.list(name, 1, SIZE_MAX), ",")), ',');
}

std::vector<int> listedCpus(const Options& options) {
  std::vector<int> cpus;
  for (const std::string& item : itemsOf(options, "cpu-list")) {
    const std::size_t dash = item.find('-');
    const auto first = parseNumber<std::uint16_t>(item.substr(0, dash));
    const auto last = parseNumber<std::uint16_t>(item.substr(dash + 1));
    if (!first || !last || *first > *last)
      throw options.error("cpu-list",
                          fmt::format("takes numbers and ranges, as in 0-3,8, not '{}'", item));
    for (int cpu = *first; cpu <= *last; ++cpu) {
      if (!mayUseCpu(cpu))
        throw options.error("cpu-list",
                            fmt::format("has CPU {}, which no process here may use", cpu));
      if (std::ranges::count(cpus, cpu) > 0)
        throw options.error("cpu-list", fmt::format("has CPU {} twice", cpu));
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

Resources capacityOf(const Options& options) {
  Resources capacity = availableResources();
  if (options.has("cpu-list")) capacity.cpus = listedCpus(options);
  if (!options.has("gpu-list")) return capacity;
  capacity.gpus = itemsOf(options, "gpu-list");
  for (const std::string& gpu : capacity.gpus) {
    if (!parseNumber<std::uint16_t>(gpu) && !gpu.starts_with("GPU-") && !gpu.starts_with("MIG-"))
      throw options.error("gpu-list",
                          fmt::format("takes numbers or UUIDs, as in 0,1, not '{}'", gpu));
    if (std::ranges::count(capacity.gpus, gpu) > 1)
      throw options.error("gpu-list", fmt::format("has GPU {} twice", gpu));
  }
  return capacity;
}

std::size_t copiesOf(const WorkerCommand& command) {
  return command.options.integer("copies", 1, kMostCopies);
}

/// How much each command's workers get. Those that ask for nothing share what the others leave.
std::vector<std::size_t> sharesOf(const std::vector<WorkerCommand>& commands, const char* name,
                                  int least, std::size_t capacity) {
  std::vector<std::size_t> shares;
  std::size_t left = capacity;
  std::size_t silent = 0;
  for (const WorkerCommand& command : commands) {
    const Options& options = command.options;
    shares.push_back(options.has(name) ? options.integer(name, least, kLargestSize) : 0);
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
  return CLI::detail::find_and_replace(text, "{worker}", std::to_string(worker));
}

WorkerPlan planOf(const WorkerCommand& command, std::size_t worker, Bundle bundle) {
  const Options& options = command.options;
  WorkerPlan plan{.command = CLI::detail::split_up(options.text("wrap")),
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

}  // namespace

int runWorkers(const Invocation& invocation, StopSource& stop, const Reporter& reporter) {
  const Options& options = invocation.options;
  const std::vector<WorkerCommand> commands = workerCommands(invocation);
  LaunchConfig config{.capacity = capacityOf(options),
                      .grace = duration(options, "grace", options.text("grace")),
                      .failFast = options.flag("fail-fast")};
  if (config.grace.count() == 0) throw options.error("grace", "must be above 0");
  if (options.has("stop-exit-code")) config.stopStatus = options.integer("stop-exit-code", 0, 255);
  const auto cpus = sharesOf(commands, "cpus", 1, config.capacity.cpus.size());
  const auto gpus = sharesOf(commands, "gpus", 0, config.capacity.gpus.size());
  for (std::size_t i = 0; i < commands.size(); ++i) {
    for (std::size_t copy = 0; copy < copiesOf(commands[i]); ++copy)
      config.workers.push_back(planOf(commands[i], config.workers.size(), {cpus[i], gpus[i]}));
  }
  return launch(config, stop, reporter);
}

}  // namespace fermata::trainer
