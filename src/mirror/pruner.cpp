#include "mirror/pruner.hpp"

#include <utility>

namespace fermata::detail {

/// A later start may be fetching anything that is there when its claim is first seen, and may go on
/// referring to those attachments.
void Pruner::pinForLaterStarts() {
  const ObjectSizes& objects = catalog_.objects();
  if (objects.empty() || startOf(objects.rbegin()->first) <= latestStart_) return;
  latestStart_ = startOf(objects.rbegin()->first);
  for (const auto& [object, size] : objects) pinned_.insert(object);
}

/// Returns the earlier starts that have uploaded anything since this one began.
std::set<std::string> Pruner::startsThatMayBeAtWork() const {
  std::set<std::string> starts;
  for (const auto& [object, size] : catalog_.objects()) {
    if (startOf(object) < start_ && !atStart_.contains(object)) starts.insert(startOf(object));
  }
  return starts;
}

/// Returns the folders of the generations that stay, and the attached objects that they list.
ObjectNames Pruner::whatGenerationsNeed(const std::set<std::string>& atWork) const {
  ObjectNames needed;
  std::set<std::string> replaced;
  int kept = 0;
  bool hasPredecessor = false;
  for (const MirroredGeneration& mirrored : catalog_.generations()) {
    const Generation& generation = mirrored.generation;
    const std::string start = startOf(mirrored.folder);
    bool stays = generation.origin.run != run_ || start > start_ || atWork.contains(start) ||
                 pinned_.contains(mirrored.manifestObject());
    if (generation.origin.run == run_ && start <= start_ && catalog_.isWhole(mirrored)) {
      const std::string name = startOf(mirrored.position()) + " ";
      if (!replaced.contains(name + std::to_string(generation.id)))
        stays = kept++ < keepLast_ || generation.keptForGood || stays;
      replaced.insert(name + std::to_string(generation.replaces));
      // The machine before this one may still be running, and this is its last checkpoint.
      if (start < start_ && !std::exchange(hasPredecessor, true)) stays = true;
    }
    if (!stays) continue;
    needed.insert(mirrored.folder);
    for (const auto& [name, file] : mirrored.attached) needed.insert(file.object);
  }
  return needed;
}

ObjectNames Pruner::objectsToRemove(const ObjectNames& inUse) {
  pinForLaterStarts();
  const std::set<std::string> atWork = startsThatMayBeAtWork();
  ObjectNames needed = whatGenerationsNeed(atWork);
  needed.insert(inUse.begin(), inUse.end());
  needed.insert(claimOf(start_));

  // The machine before this one may also be in the middle of its last upload.
  std::string predecessor;
  std::string lastUpload;
  for (const auto& [object, size] : catalog_.objects()) {
    if (startOf(object) >= start_ || object == claimOf(startOf(object))) continue;
    predecessor = startOf(object);
    if (!isAttachedObject(object)) lastUpload = folderOf(object);
  }
  if (startOf(lastUpload) == predecessor) needed.insert(lastUpload);

  ObjectNames removed;
  for (const auto& [object, size] : catalog_.objects()) {
    const std::string start = startOf(object);
    // Once there is a later start, it is the one to clear up after the earlier ones.
    const bool mayRemove = start == start_ || (latestStart_ == start_ && !atWork.contains(start));
    const bool isNeeded = needed.contains(object) || needed.contains(folderOf(object)) ||
                          pinned_.contains(object) ||
                          (start == predecessor && isAttachedObject(object));
    if (mayRemove && !isNeeded) removed.insert(object);
  }
  return removed;
}

}  // namespace fermata::detail
