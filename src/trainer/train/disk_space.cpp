#include "trainer/train/disk_space.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

namespace fermata::trainer {
namespace {

std::uint64_t modelFileBytes(const Optimizer& optimizer) {
  return optimizer.parameters.size() * sizeof(float);
}

std::uint64_t optimizerFileBytes(const Optimizer& optimizer) {
  return modelFileBytes(optimizer) * (optimizer.smooths() ? 4 : 3);
}

std::string inMegabytes(std::uint64_t bytes) {
  return fmt::format("{:.{}f} MB", static_cast<double>(bytes) / 1e6, bytes < 10'000'000 ? 2 : 0);
}

}  // namespace

std::uint64_t checkpointBytes(const Optimizer& optimizer) {
  return modelFileBytes(optimizer) + optimizerFileBytes(optimizer);
}

void warnOfLackOfRoom(CheckpointStore& store, const Optimizer& optimizer,
                      const Reporter& reporter) {
  if (rlimit limit{};
      ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < optimizerFileBytes(optimizer)) {
    reporter.warn(fmt::format("Saving will fail: it writes a file of {}, and ulimit -f allows {}",
                              inMegabytes(optimizerFileBytes(optimizer)),
                              inMegabytes(limit.rlim_cur)));
  }
  constexpr std::size_t kMostAtOnce = 3;  // The two that are kept, and the one being written.
  const std::uint64_t one = checkpointBytes(optimizer);
  const std::optional<std::uint64_t> free = store.fileSystem().freeSpace(store.directory());
  if (!free || *free >= kMostAtOnce * one) return;
  // One beyond those two is dropped before the next save.
  const std::size_t toCome = kMostAtOnce - std::min(store.generations().size(), kMostAtOnce);
  if (*free >= toCome * one) return;
  reporter.warn(fmt::format(
      "{} will fail: '{}' has {} free, a checkpoint takes {}, and up to three exist at a time",
      *free < one ? "Saving" : "A later save", store.directory().string(), inMegabytes(*free),
      inMegabytes(one)));
}

}  // namespace fermata::trainer
