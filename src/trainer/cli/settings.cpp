#include "trainer/cli/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fermata/resources.hpp"
#include "trainer/cli/output_checks.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/cli/stop_settings.hpp"
#include "trainer/cli/train_settings.hpp"
#include "trainer/parallel/mpi_session.hpp"

namespace fermata::trainer {
namespace {

constexpr int kMostGpus = 1024;

LogConfig logConfig(const Options& options) {
  for (const char* log : {"log", "valid-log"}) {
    if (options.has(log)) requireSafeOutput(options, log);
  }
  using enum LogLevel;
  return {.file = options.text("log"),
          .validationFile = options.has("valid-log") ? options.text("valid-log") : "",

          .least = options.choice<LogLevel>("log-level", {{"trace", Info},
                                                          {"debug", Info},
                                                          {"info", Info},
                                                          {"warn", Warning},
                                                          {"err", Error},
                                                          {"error", Error},
                                                          {"critical", Error},
                                                          {"off", Error}})};
}

bool asksForHalfPrecision(const Options& options) {
  if (!options.has("precision")) return options.flag("fp16");
  const std::vector<std::string>& types = options.list("precision", 1, 3);
  for (const std::string& type : types) {
    if (type != "float16" && type != "bfloat16" && type != "float32")
      throw options.error("precision",
                          fmt::format("takes float32, float16 or bfloat16, not '{}'", type));
  }
  return options.flag("fp16") || types[0] != "float32";
}

std::vector<int> listedGpus(const Options& options) {
  std::vector<int> gpus;
  while (gpus.size() < options.list("devices", 1, SIZE_MAX).size()) {
    const int gpu = options.integer("devices", 0, kMostGpus - 1, gpus.size());
    if (std::ranges::count(gpus, gpu) > 0)
      throw options.error("devices", fmt::format("lists GPU {} twice", gpu));
    gpus.push_back(gpu);
  }
  return gpus;
}

DeviceChoice chooseDevice(const Options& options, bool cpu, std::vector<std::string>& remarks) {
  const bool fp16 = asksForHalfPrecision(options);
  if (cpu) {
    if (options.has("devices")) {
      remarks.emplace_back(
          "--devices has no effect, since a --cpu-threads above 0 selects the CPU");
    }
    return {.fp16 = fp16};
  }
  using enum DeviceChoice::Kind;
  if (!options.has("devices")) return {.kind = GpuOrCpu, .fp16 = fp16};
  DeviceChoice choice{.kind = AllGpus, .fp16 = fp16, .nccl = !options.flag("no-nccl")};
  if (options.list("devices", 1, SIZE_MAX) != std::vector<std::string>{"all"}) {
    choice.kind = ListedGpus;
    choice.gpus = listedGpus(options);
  }
  if (&options.command() != &trainCommand() && choice.gpus.size() != 1) {
    remarks.emplace_back("Only training uses more than the first of --devices");
    return {ListedGpus, {choice.gpus.empty() ? 0 : choice.gpus[0]}, fp16};
  }
  return choice;
}

RankConfig rankConfig(const Options& options, std::vector<std::string>& remarks) {
  RankConfig config{.mpi = !options.flag("no-mpi")};
  if (options.has("rank-timeout"))
    config.timeout = duration(options, "rank-timeout", options.text("rank-timeout"));
  if (config.timeout < std::chrono::seconds(1))
    throw options.error("rank-timeout", "must be at least 1 s");
  if (const std::string remark = remarkOnLoneTasks(); config.mpi && !remark.empty())
    remarks.push_back(remark);
  return config;
}

}  // namespace

int Settings::statusOf(const StopToken& stop) const {
  // Another stop may have come first, and a restart would be just as pointless.
  return stopFileStatus && stopFileExists(limits.file) ? *stopFileStatus : quickStatusOf(stop);
}

int Settings::quickStatusOf(const StopToken& stop) const {
  if (stopFileStatus && stop.reason().kind == StopReason::Kind::StopFile) return *stopFileStatus;
  return signals.exitStatus.value_or(stop.reason().exitStatus());
}

Settings makeSettings(const Invocation& invocation) {
  const Options& options = invocation.options;
  Settings settings{.signals = signalPolicy(options), .remarks = invocation.remarks};
  if (options.has("log")) settings.log = logConfig(options);
  settings.log.quiet = options.flag("quiet");
  if (options.has("cpu-threads")) {
    const int threads = options.integer("cpu-threads", 0, kMostThreads);
    settings.device = chooseDevice(options, threads > 0, settings.remarks);
    settings.threads = threads > 0 ? threads : static_cast<int>(availableResources().cpus.size());
  }
  if (&options.command() == &trainCommand()) {
    settings.train = makeTrainSettings(options, settings.threads, settings.remarks);
    settings.log.mayFail = settings.train.readOnly;  // The run may turn out to be finished.
    settings.device.forTraining = true;
    settings.limits = stopLimits(options, settings.remarks);
    if (options.has("grace")) settings.grace = duration(options, "grace", options.text("grace"));
    settings.stopFileStatus = stopFileStatus(options);
    settings.ranks = rankConfig(options, settings.remarks);
  }
  if (const std::vector<std::string> idle = options.idle(); !idle.empty()) {
    settings.remarks.push_back(
        fmt::format("Accepted, and without effect: --{}", fmt::join(idle, ", --")));
  }
  return settings;
}

}  // namespace fermata::trainer
