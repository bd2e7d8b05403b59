// Warns at the start of a run if a save is going to fail for lack of space.
#include <sys/resource.h>

#include <algorithm>

#include "base/number.hpp"
#include "fermata/checkpoint.hpp"

namespace fermata {
namespace {

std::string inMegabytes(std::uint64_t bytes) {
  return formatNumber(static_cast<double>(bytes) / 1e6, bytes < 10'000'000 ? 2 : 0) + " MB";
}

}  // namespace

void CheckpointStore::warnOfLackOfSpace(std::uint64_t checkpointBytes,
                                        std::uint64_t largestFileBytes) {
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < largestFileBytes) {
    options_.log(LogLevel::Warning, "Saving will fail: it writes a file of " +
                                        inMegabytes(largestFileBytes) + ", and ulimit -f allows " +
                                        inMegabytes(limit.rlim_cur));
  }

  const std::size_t atOnce = options_.keepLast + 1;  // Those that are kept, and a draft.
  const std::optional<std::uint64_t> free = fileSystem().freeSpace(directory_);
  if (!free || *free >= atOnce * checkpointBytes) return;
  // One more generation than are kept is dropped before the next save, which frees its space.
  const std::vector<Generation> all = generations();
  const std::size_t present = std::ranges::count(all, false, &Generation::keptForGood);
  if (*free >= (atOnce - std::min(present, atOnce)) * checkpointBytes) return;
  const std::string save = *free < checkpointBytes ? "Saving" : "A later save";
  options_.log(LogLevel::Warning,
               save + " will fail: '" + directory_.string() + "' has " + inMegabytes(*free) +
                   " free, a checkpoint takes " + inMegabytes(checkpointBytes) + ", and up to " +
                   (atOnce == 3 ? "three" : std::to_string(atOnce)) + " exist at a time");
}

}  // namespace fermata
