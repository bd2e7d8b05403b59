#include "trainer/parallel/batch_split.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace fermata::trainer {
namespace {

/// Returns a text such as "1, 2 or 6 devices".
std::string devicesThatKeepOrder(int parts) {
  if (parts == 1) return "1 device";
  std::vector<int> counts;
  for (int count = 1; count < parts && parts % count == 0; count *= 2) counts.push_back(count);
  return fmt::format("{} or {} devices", fmt::join(counts, ", "), parts);
}

}  // namespace

int BatchSplit::firstReplicaOf(int rank) const {
  return std::accumulate(devices.begin(), devices.begin() + rank, 0);
}

bool BatchSplit::ranksOwnSubtrees() const {
  return std::has_single_bit(devices.size()) &&
         std::ranges::count(devices, devices[0]) == std::ssize(devices);
}

bool keepsOrder(int parts, int replicas) {
  return replicas == parts ||
         (std::has_single_bit(static_cast<unsigned>(replicas)) && parts % replicas == 0);
}

BatchSplit chooseSplit(std::vector<int> devices, std::optional<int> wanted, int& runParts,
                       const LogSink& log) {
  BatchSplit split{std::move(devices)};
  const int replicas = split.replicas();
  if (wanted && runParts != 0 && *wanted != runParts) {
    log(LogLevel::Warning,
        fmt::format("--batch-parts is {} but the run has had {}, so it will differ from an "
                    "undisturbed one by rounding",
                    *wanted, runParts));
  }
  runParts = wanted.value_or(runParts != 0 ? runParts : replicas);
  split.parts = keepsOrder(runParts, replicas) ? runParts : replicas;
  if (split.parts != runParts) {
    log(LogLevel::Warning,
        fmt::format("The run splits each batch into {0} part{1}, which keeps its bits on {2}. On "
                    "{3} it uses {3} parts, and so differs by rounding",
                    runParts, runParts == 1 ? "" : "s", devicesThatKeepOrder(runParts), replicas));
  } else if (runParts > 1) {
    log(LogLevel::Info,
        fmt::format("[batching] Each batch has {} parts, {} for each device. The bits are the same "
                    "on {}",
                    runParts, split.partsOfEach(), devicesThatKeepOrder(runParts)));
  }
  return split;
}

}  // namespace fermata::trainer
