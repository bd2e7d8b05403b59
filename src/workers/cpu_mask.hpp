// Reads and sets the CPUs that a thread may run on.

#pragma once

#include <sched.h>

#include <array>
#include <vector>

namespace fermata::detail {

/// An affinity mask, for as many CPUs as Linux can be built for. One `cpu_set_t` has only 1,024.
class CpuMask {
 public:
  /// It ignores a number that no CPU can have.
  explicit CpuMask(const std::vector<int>& cpus) {
    for (const int cpu : cpus) CPU_SET_S(cpu, sizeof sets_, sets_.data());
  }

  /// Returns the CPUs that the calling thread may run on.
  static std::vector<int> current() {
    CpuMask mask({});
    ::sched_getaffinity(0, sizeof mask.sets_, mask.sets_.data());
    std::vector<int> cpus;
    for (int cpu = 0; cpu < kSets * CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof mask.sets_, mask.sets_.data())) cpus.push_back(cpu);
    }
    return cpus;
  }

  /// Confines the calling thread. The child of a fork may call it.
  bool apply() const { return ::sched_setaffinity(0, sizeof sets_, sets_.data()) == 0; }

 private:
  static constexpr int kSets = 8;
  std::array<cpu_set_t, kSets> sets_{};
};

}  // namespace fermata::detail
