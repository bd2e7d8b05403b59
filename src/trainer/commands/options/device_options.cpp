// The options that choose the CPU or GPUs, their precision, and how ranks join.
#include <fmt/format.h>
#include <algorithm>

#include "fermata/resources.hpp"
#include "trainer/commands/options/option_groups.hpp"

namespace fermata::trainer {

using enum OptionKind;

const OptionGroup kDeviceOptions{
    "Device",
    {{"cpu-threads", Value, "N", "0",
      "Use the CPU, with N threads. 0 takes a GPU, or else every core"},
     {"devices", Values, "N...", nullptr,
      "The GPUs to use, or all. By default 0 if there is one. --cpu-threads wins", 'd'},
     {"fp16", Flag, "", "false", "On a GPU, compute in bfloat16. The state stays float32"},
     {"precision", Values, "TYPE [TYPE]", nullptr,
      "float16 or bfloat16 first is --fp16. float32 changes nothing"}}};

const OptionGroup kRankOptions{
    "Several GPUs or ranks",
    {{"batch-parts", Value, "N", nullptr,
      "Split each batch as if for N devices. By default, as many as the run first had"},
     {"no-nccl", Flag, "", nullptr, "Pass gradients between GPUs through the host"},
     {"no-mpi", Flag, "", nullptr,
      "Be a run of its own, even as one of the ranks that mpirun or srun starts"},
     {"rank-timeout", Value, "TIME", nullptr,
      "Take a rank for dead once it has been silent this long, by default 60 s"}}};

namespace {

constexpr int kMaxGpus = 1024;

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
    const int gpu = options.integer("devices", 0, kMaxGpus - 1, gpus.size());
    if (std::ranges::count(gpus, gpu) > 0)
      throw options.error("devices", fmt::format("lists GPU {} twice", gpu));
    gpus.push_back(gpu);
  }
  return gpus;
}

}  // namespace

int cpuThreads(const Options& options) {
  const int threads = options.integer("cpu-threads", 0, kMaxThreads);
  return threads > 0 ? threads : static_cast<int>(availableResources().cpus.size());
}

DeviceChoice deviceChoice(const Options& options, Words& remarks) {
  const bool fp16 = asksForHalfPrecision(options);
  if (options.integer("cpu-threads", 0, kMaxThreads) > 0) {
    if (options.has("devices")) {
      remarks.emplace_back(
          "--devices has no effect, since a --cpu-threads above 0 selects the CPU");
    }
    return {.fp16 = fp16};
  }
  using enum DeviceChoice::Kind;
  DeviceChoice choice{.kind = GpuOrCpu, .fp16 = fp16, .nccl = !options.flag("no-nccl")};
  if (!options.has("devices")) return choice;
  choice.kind = AllGpus;
  if (options.list("devices", 1, SIZE_MAX) != Words{"all"}) {
    choice.kind = ListedGpus;
    choice.gpus = listedGpus(options);
  }
  return choice;
}

RankConfig rankConfig(const Options& options, Words& remarks) {
  RankConfig config{.mpi = !options.flag("no-mpi")};
  if (options.has("rank-timeout")) config.timeout = options.duration("rank-timeout");
  if (config.timeout < std::chrono::seconds(1))
    throw options.error("rank-timeout", "must be at least 1 s");
  if (const std::string remark = remarkOnLoneTasks(); config.mpi && !remark.empty())
    remarks.push_back(remark);
  return config;
}

}  // namespace fermata::trainer
