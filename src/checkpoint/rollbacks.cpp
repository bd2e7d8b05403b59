#include "checkpoint/rollbacks.hpp"

#include <map>

#include "checkpoint/verification.hpp"
#include "checkpoint/versioned_yaml.hpp"

namespace fermata::detail {
namespace {

constexpr int kRollbacksVersion = 1;
constexpr const char* kRollbacksFile = "rollbacks.yml";

YAML::Node readRollbacks(FileSystem& files, const Path& store) {
  return readSealed(files, store / kRollbacksFile, kRollbacksVersion)
      .value_or(YAML::Node(YAML::NodeType::Map));
}

}  // namespace

void recordRollback(const Generation& copy) {
  const Path store = directoryOf(copy.directory);
  YAML::Node list = readRollbacks(*copy.fileSystem, store);
  list[std::to_string(copy.id)] = std::to_string(copy.restores);
  writeSealed(*copy.fileSystem, store / kRollbacksFile, kRollbacksVersion, list);
}

std::uint64_t newestBefore(std::uint64_t id, const std::vector<StoreEntry>& entries,
                           FileSystem& files, const Path& store) {
  std::map<std::uint64_t, std::uint64_t, std::greater<>> originals;  // By the id of each copy.
  for (const auto& rollback : readRollbacks(files, store))
    originals[countIn(rollback.first)] = countIn(rollback.second);
  // A manifest knows better, because an id is used again if a user removes the newest generation.
  for (const StoreEntry entry : entries) {
    if (const auto generation = readManifestIfSound(files, store, entry))
      originals[entry.id] = generation->restores;
  }

  std::uint64_t past = id;  // The latest generation so far that is known to be in the past.
  auto entry = entries.begin();
  const auto skipToBelow = [&](std::uint64_t bound) {
    while (entry != entries.end() && entry->id >= bound) ++entry;
  };
  skipToBelow(id);
  for (const auto& [copy, original] : originals) {
    if (entry == entries.end() || copy <= entry->id) break;
    if (copy <= past && original != 0) skipToBelow((past = original) + 1);
  }
  return entry == entries.end() ? 0 : entry->id;
}

}  // namespace fermata::detail
