#include "trainer/parallel/open_devices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <thread>

#include "fermata/resources.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "kernels/cuda/cuda_backend.hpp"

namespace fermata::trainer {
namespace {

namespace cuda = kernels::cuda;

std::vector<int> gpusOf(const DeviceChoice& choice, const RankInfo& rankInfo) {
  if (choice.kind == DeviceChoice::Kind::ListedGpus) return choice.gpus;
  const int visible = cuda::countGpus();
  std::vector<int> gpus{rankInfo.localRank % visible};
  if (choice.kind == DeviceChoice::Kind::GpuOrCpu) return gpus;
  for (int more = 1; more < visible / rankInfo.localRanks; ++more)
    gpus.push_back(gpus.back() + rankInfo.localRanks);
  return gpus;
}

std::unique_ptr<kernels::PeerCopier> makeGpuCopier(const std::vector<kernels::Backend*>& gpus,
                                                   bool nccl, const LogSink& log) {
  if (std::ranges::count(gpus, gpus[0]->kind(), &kernels::Backend::kind) < std::ssize(gpus)) {
    log(LogLevel::Warning,
        "The GPUs are not of one kind, so a resume may differ from an undisturbed run by rounding");
  }
  try {
    if (nccl) {
      auto copier = cuda::makeNcclCopier(gpus);
      log(LogLevel::Info, "The GPUs share their gradients through NCCL");
      return copier;
    }
    log(LogLevel::Info, "--no-nccl: the GPUs share their gradients through the host");
  } catch (const cuda::Unavailable& lack) {
    log(LogLevel::Warning,
        fmt::format("The GPUs share their gradients through the host, which is slow, since {}",
                    lack.what()));
  } catch (const cuda::Failure& failure) {
    throw std::runtime_error(
        fmt::format("{}; NCCL_DEBUG=WARN in the environment tells why, and --no-nccl does without",
                    failure.what()));
  }
  return kernels::makeHostCopier(gpus);
}

Devices openGpus(const DeviceChoice& choice, const RankInfo& rankInfo, const StopToken& stop,
                 const LogSink& log) {
  Devices devices{.nccl = choice.nccl, .fp16 = choice.fp16};
  if (choice.kind != DeviceChoice::Kind::ListedGpus && rankInfo.localRank == 0 &&
      rankInfo.localRanks > 1) {
    const int visible = cuda::countGpus();
    log(LogLevel::Info, fmt::format("This machine has {} ranks, and this one sees {} GPU{}",
                                    rankInfo.localRanks, visible, visible == 1 ? "" : "s"));
  }
  for (const int number : gpusOf(choice, rankInfo)) {
    const auto& gpu = devices.backends.emplace_back(cuda::open({number, choice.fp16}, stop, log));
    devices.gpus.push_back(gpu.get());
    log(LogLevel::Info, fmt::format("Using GPU {} ({})", number, gpu->kind()));
  }
  if (devices.backends.size() > 1 && choice.sharesGradients)
    devices.copier = makeGpuCopier(devices.gpus, choice.nccl, log);
  return devices;
}

std::string describeGpus(const std::vector<int>& gpus) {
  if (gpus.empty()) return "all GPUs";
  return fmt::format("GPU{} {}", gpus.size() == 1 ? "" : "s", fmt::join(gpus, " "));
}

MissingGpu describeLack(const DeviceChoice& choice, const cuda::Unavailable& lack) {
  const bool unseen = dynamic_cast<const cuda::NoGpu*>(&lack) != nullptr;
  if (choice.kind != DeviceChoice::Kind::GpuOrCpu)
    return {lack.what(), describeGpus(choice.gpus), !unseen};
  // If the driver's library is missing, as in many containers, or the build has no CUDA, only the
  // device files show that there is a GPU.
  std::error_code ignored;
  const bool hasFiles =
      std::filesystem::exists("/dev/nvidiactl", ignored) && !availableResources().gpus.empty();
  return {lack.what(), "", !unseen || hasFiles};
}

/// `threads` is what this process may use. Under a cgroup's quota, the machine's ranks share that.
int shareOfCores(int threads, const RankInfo& rankInfo) {
  const int cores = threads < kernels::cpu::availableCores()
                        ? threads
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(cores / rankInfo.localRanks, 1, threads);
}

}  // namespace

Devices openDevices(const DeviceChoice& choice, int threads, const RankInfo& rankInfo,
                    const StopToken& stop, const LogSink& log) {
  Devices devices;
  // If a GPU exists but is busy or broken, that is an error. Training on the CPU would be too slow.
  try {
    if (choice.kind != DeviceChoice::Kind::Cpu) return openGpus(choice, rankInfo, stop, log);
  } catch (const cuda::Unavailable& lack) {
    devices.missingGpu = describeLack(choice, lack);
    if (!choice.forTraining && !devices.missingGpu->asked.empty())
      devices.missingGpu->refuseCpuFallback("");
    threads = shareOfCores(threads, rankInfo);
  } catch (const cuda::Failure& failure) {
    throw std::runtime_error(fmt::format("{}; {}", failure.what(), kWayToTheCpu));
  } catch (const cuda::OutOfMemory& failure) {
    throw std::runtime_error(
        fmt::format("{} already; free it, or {}", failure.what(), kWayToTheCpu));
  }
  devices.backends.push_back(kernels::cpu::makeBackend(threads, stop));
  const std::optional<MissingGpu>& missing = devices.missingGpu;
  // Such a run is refused, unless it turns out to be finished.
  if (choice.forTraining && missing && (missing->isThere || !missing->asked.empty()))
    return devices;

  const std::string why = missing ? ", since " + missing->cause : "";
  log(LogLevel::Info,
      fmt::format("Using the CPU, with {} thread{}{}", threads, threads == 1 ? "" : "s", why));
  if (const int cores = kernels::cpu::availableCores(); rankInfo.ranks > 1 && threads > cores) {
    log(LogLevel::Warning,
        fmt::format(
            "{} threads share {} CPU{}; give mpirun --bind-to none, or srun --cpus-per-task",
            threads, cores, cores == 1 ? "" : "s"));
  }
  if (choice.fp16) {
    log(LogLevel::Info, "--fp16 has no effect on the CPU, which computes in float32");
  }
  return devices;
}

}  // namespace fermata::trainer
