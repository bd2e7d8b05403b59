#include "checkpoint/retention.hpp"

#include "base/paths.hpp"
#include "checkpoint/verification.hpp"

namespace fermata::detail {
namespace {

std::optional<Generation> manifestBeside(const Generation& other, StoreEntry entry) {
  return readManifestIfSound(*other.fileSystem, directoryOf(other.directory), entry);
}

/// A run removes its generations oldest first, so the remaining parents form an unbroken chain.
/// Returns the id of the missing parent at which the chain ends, or 0. Anything older than that is
/// kept for good, or was copied into the store.
std::uint64_t endOfLineage(const Generation& newest, const std::vector<StoreEntry>& entries) {
  std::uint64_t wanted = newest.parent;
  for (const StoreEntry entry : entries) {
    if (entry.id >= newest.id || (wanted != 0 && entry.id > wanted)) continue;
    if (entry.id < wanted) break;
    // A run that started afresh names no parent, and replaces all generations before it.
    wanted = manifestBeside(newest, entry).value_or(Generation{}).parent;
  }
  return wanted;
}

}  // namespace

std::vector<StoreEntry> entriesToDrop(const Generation& kept, int keepLast,
                                      const std::vector<StoreEntry>& entries) {
  std::vector<StoreEntry> dropped;
  Generation oldest = kept;  // The oldest of the last ones so far.
  int count = 1;
  for (const StoreEntry entry : entries) {
    if (entry.id >= kept.id) continue;
    // A host that commits without calling `latest` names no parent, so the next newest is kept.
    const bool isNext = oldest.parent == 0 ? oldest.replaces == 0 : entry.id == oldest.parent;
    if (count < keepLast && isNext) {
      if (++count < keepLast) oldest = manifestBeside(kept, entry).value_or(Generation{});
    } else {
      dropped.insert(dropped.begin(), entry);
    }
  }
  const std::uint64_t end = dropped.empty() ? 0 : endOfLineage(kept, entries);
  std::erase_if(dropped, [&](StoreEntry entry) {
    if (entry.id < end) return true;
    // A generation that is replaced has passed its mark on.
    return entry.id != kept.replaces &&
           manifestBeside(kept, entry).value_or(Generation{}).keptForGood;
  });
  return dropped;
}

void logCopiedGenerations(const Generation& newest, int keepLast,
                          const std::vector<StoreEntry>& entries, const LogSink& log) {
  const Path store = directoryOf(newest.directory);
  const std::uint64_t end = endOfLineage(newest, entries);
  for (const StoreEntry entry : entries) {
    const auto generation = entry.id < end ? manifestBeside(newest, entry) : std::nullopt;
    if (!generation || generation->keptForGood) continue;
    log(LogLevel::Warning, "Checkpoint " + inQuotes(store / entry.name()) +
                               " was copied here, and stays. The run goes on from the later " +
                               inQuotes(newest.directory) + "; to go back, use fermata rollback");
  }
  // A stop leaves at most one generation to remove. If there are more, they may be a recent backup
  // whose chain is unbroken.
  std::vector<StoreEntry> dropped = entriesToDrop(newest, keepLast, entries);
  std::erase_if(dropped, [&](StoreEntry entry) { return !manifestBeside(newest, entry); });
  if (dropped.size() < 2 || newest.restores != 0) return;
  log(LogLevel::Warning, "The run goes on from " + inQuotes(newest.directory) +
                             ", and its checkpoints up to " +
                             inQuotes(store / dropped.back().name()) + " are due to be dropped");
}

}  // namespace fermata::detail
