#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "fermata/resources.hpp"
#include "workers/cpu_mask.hpp"

namespace fermata {
namespace {

/// Opens a file of the kernel's, whose numbers don't follow the host's locale.
std::ifstream openPlainly(const Path& file) {
  std::ifstream stream;
  stream.imbue(std::locale::classic());
  stream.open(file);
  return stream;
}

/// Returns a cgroup's quota in CPUs, for either version of cgroups. "max" and "-1" mean no limit.
double quotaOf(const Path& group) {
  double quota = 0;
  double period = 0;
  if (!(openPlainly(group / "cpu.max") >> quota >> period)) {
    openPlainly(group / "cpu.cfs_quota_us") >> quota;
    openPlainly(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

/// Returns a cgroup's memory limit in bytes, for either version of cgroups.
double memoryLimitOf(const Path& group) {
  double bytes = 0;
  if (!(openPlainly(group / "memory.max") >> bytes))
    openPlainly(group / "memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? bytes : INFINITY;
}

/// Returns the number after `key` in a file that has a key and a number on each line.
double numberAfter(const std::string& key, const Path& file, double otherwise) {
  std::ifstream lines = openPlainly(file);
  for (std::string word; lines >> word;) {
    if (double number = 0; word == key && lines >> number) return number;
  }
  return otherwise;
}

/// Returns how far a cgroup is below its memory limit, with the pages that the kernel can drop.
double memoryLeftIn(const Path& group) {
  double limit = memoryLimitOf(group);
  // Above memory.high, the kernel slows a process down until it is nearly still.
  if (double high = 0; openPlainly(group / "memory.high") >> high) limit = std::min(limit, high);
  if (limit >= 0x1p62) return INFINITY;  // Version 1 of cgroups writes "no limit" as a number.
  double used = 0;
  std::string total;  // Version 1 starts a key with this if it includes the groups below.
  if (!(openPlainly(group / "memory.current") >> used)) {
    openPlainly(group / "memory.usage_in_bytes") >> used;
    total = "total_";
  }
  for (const char* list : {"inactive_file", "active_file"})
    used -= numberAfter(total + list, group / "memory.stat", 0);
  return std::max(0.0, limit - used);
}

/// Returns the lowest limit on the path from the root cgroup to this process's group. In a
/// container, the root may be that group itself, and the rest of the path is then missing.
double cgroupLimit(const Path& root, const std::string& controller,
                   double (*limitOf)(const Path&)) {
  double least = INFINITY;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() &&
        ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    Path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : controller);
    least = std::min(least, limitOf(group));
    for (const Path& part : Path(path).relative_path())
      least = std::min(least, limitOf(group /= part));
  }
  return least;
}

std::vector<int> availableCpus(const Path& root) {
  std::vector<int> cpus = detail::CpuMask::current();
  const double quota = std::ceil(cgroupLimit(root, "cpu", quotaOf));
  if (quota >= static_cast<double>(cpus.size())) return cpus;
  // A quota names no CPUs. If every container took the first ones, they would all share those.
  std::rotate(cpus.begin(), std::ranges::find(cpus, ::sched_getcpu()), cpus.end());
  cpus.resize(static_cast<std::size_t>(quota));
  std::ranges::sort(cpus);
  return cpus;
}

std::vector<std::string> availableGpus(const Path& root) {
  std::vector<std::string> gpus;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    // As CUDA does, stop at the first name that is neither a number nor a UUID.
    std::istringstream names(visible);
    for (std::string name; std::getline(names >> std::ws, name, ',');) {
      if (name.find_first_of("0123456789") != 0 && !name.starts_with("GPU-") &&
          !name.starts_with("MIG-")) {
        break;
      }
      gpus.push_back(name);
    }
    return gpus;
  }
  // CUDA numbers the GPUs that it can open from 0, whatever their files are called.
  constexpr int kDeviceFiles = 254;
  for (int minor = 0; minor < kDeviceFiles; ++minor) {
    if (::access((root / ("dev/nvidia" + std::to_string(minor))).c_str(), R_OK | W_OK) == 0)
      gpus.push_back(std::to_string(gpus.size()));
  }
  return gpus;
}

}  // namespace

std::uint64_t availableMemory(const Path& root) {
  const auto machine = static_cast<double>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return static_cast<std::uint64_t>(std::min(machine, cgroupLimit(root, "memory", memoryLimitOf)));
}

std::uint64_t freeMemory(const Path& root) {
  const double machine = 1024 * numberAfter("MemAvailable:", root / "proc/meminfo", 0);
  return static_cast<std::uint64_t>(std::min(machine, cgroupLimit(root, "memory", memoryLeftIn)));
}

Resources availableResources(const Path& root) {
  return {availableCpus(root), availableGpus(root)};
}

}  // namespace fermata
