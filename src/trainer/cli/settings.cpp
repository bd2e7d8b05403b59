#include "trainer/cli/settings.hpp"

#include <fmt/format.h>

#include "kernels/cpu/backend.hpp"
#include "trainer/cli/shared_settings.hpp"
#include "trainer/cli/stop_settings.hpp"
#include "trainer/cli/train_settings.hpp"

namespace fermata::trainer {
namespace {

constexpr int kMostGpus = 1024;

LogConfig logConfig(const Options& options) {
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

bool asksForHalfPrecision(const Options& options) {
  if (!options.has("precision")) return options.flag("fp16");
  const std::vector<std::string>& types = options.list("precision", 1, 3);
  for (const std::string& type : types) {
    if (type != "float16" && type != "float32")
      throw options.error("precision", fmt::format("takes float32 or float16, not '{}'", type));
  }
  return options.flag("fp16") || types[0] == "float16";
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
  if (!options.has("devices")) return {.gpu = 0, .orCpu = true, .fp16 = fp16};
  if (options.list("devices", 1, SIZE_MAX).size() > 1 || options.text("devices") == "all") {
    throw options.error("devices", "takes one GPU; using several is not supported");
  }
  return {.gpu = options.integer("devices", 0, kMostGpus - 1), .fp16 = fp16};
}

}  // namespace

Settings makeSettings(const Invocation& invocation) {
  const Options& options = invocation.options;
  Settings settings{.signals = signalPolicy(options), .remarks = invocation.remarks};
  if (options.has("log")) settings.log = logConfig(options);
  if (options.has("cpu-threads")) {
    const int threads = options.integer("cpu-threads", 0, kMostThreads);
    settings.device = chooseDevice(options, threads > 0, settings.remarks);
    settings.threads = threads > 0 ? threads : kernels::cpu::availableCores();
  }
  if (&options.command() == &trainCommand()) {
    settings.train = makeTrainSettings(options, settings.threads, settings.remarks);
    settings.limits = stopLimits(options, settings.remarks);
    if (options.has("grace")) settings.grace = duration(options, "grace", options.text("grace"));
  }
  if (const std::vector<std::string> idle = options.idle(); !idle.empty()) {
    settings.remarks.push_back(
        fmt::format("Accepted, and without effect: --{}", fmt::join(idle, ", --")));
  }
  return settings;
}

}  // namespace fermata::trainer
