#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/paths.hpp"
#include "base/save_error.hpp"
#include "checkpoint/lane_reader.hpp"
#include "checkpoint/lock_wait.hpp"
#include "checkpoint/retention.hpp"
#include "checkpoint/snapshot.hpp"
#include "checkpoint/verification.hpp"
#include "fermata/checkpoint.hpp"
#include "fermata/mirror.hpp"

namespace fermata {
namespace {

using detail::Damaged;
using detail::StoreEntry;

void makeDurably(FileSystem& files, const Path& directory) {
  const Path parent = directoryOf(directory);
  if (parent != directory && !files.exists(parent)) makeDurably(files, parent);
  files.makeDirectory(directory);
  files.syncDirectory(parent);
}

}  // namespace

CheckpointStore::CheckpointStore(Path directory, StopToken stop, StoreOptions options)
    : directory_(std::move(directory)),
      stop_(std::move(stop)),
      options_(std::move(options)),
      snapshots_(std::make_unique<detail::SnapshotMemory>(options_)) {
  if (options_.keepLast < 2 || options_.lanes < 0 || options_.lanes > 64 ||
      options_.ranksOnMachine < 1) {
    throw std::invalid_argument(
        "a store needs a keepLast of 2 or more, 0 to 64 lanes, and ranksOnMachine above 0");
  }
  if (!directory_.has_filename()) directory_ = directory_.parent_path();  // It ends with a slash.
  saving([&] {
    if (!options_.keepRelative && options_.fileSystem == &FileSystem::posix())
      directory_ = std::filesystem::absolute(directory_);
    if (options_.readOnly) return;
    makeDurably(fileSystem(), directory_);
    lock();
    tryRenaming();
    // A predecessor may have died between its rename and its sync. Its commit must be durable
    // before anything older is dropped.
    fileSystem().syncDirectory(directory_);
  });
}

CheckpointStore::~CheckpointStore() = default;

void CheckpointStore::lock() {
  // The holder may remove a store that it didn't use.
  lock_ = detail::waitForLock(fileSystem(), directory_ / kLockName, directory_, options_, stop_,
                              [&] { makeDurably(fileSystem(), directory_); });
}

/// Makes a file system that can't commit fail now, and not when the first save is needed.
void CheckpointStore::tryRenaming() {
  FileSystem& files = fileSystem();
  const detail::Listing listing = detail::listStore(files, directory_);
  if (!listing.generations.empty()) return;
  for (const StoreEntry draft : listing.drafts)
    detail::removeDraft(files, directory_ / draft.name(), stop_);
  if (stop_.stopRequested()) return;
  const Path from =
      directory_ / StoreEntry{detail::listStore(files, directory_).nextId, true}.name();
  const Path to = directory_ / StoreEntry{0, true}.name();
  files.makeDirectory(from);
  files.create(from / "trial");  // Some file systems can rename only an empty folder.
  try {
    files.rename(from, to);
  } catch (const std::system_error& error) {
    detail::removeDraft(files, from);
    throw SaveError("the file system of " + inQuotes(directory_) + " can't rename a folder (" +
                    error.code().message() +
                    "), which every save needs. Keep the checkpoints on a disk, and not on a mount "
                    "of an object store");
  }
  detail::removeDraft(files, to);
}

bool CheckpointStore::Verified::stillHas(const std::string& name) const {
  // Somebody may have overwritten the file through another link to it.
  const Path file = directory / name;
  return stamps.contains(name) && fileSystem->exists(file) &&
         fileSystem->stamp(file) == stamps.at(name);
}

void CheckpointStore::makeCurrent(Generation generation) {
  if (generation.parent == current_.id) previous_ = std::move(current_);
  if (generation.parent != previous_.id) previous_ = {};
  current_ = {std::move(generation), {}};
  for (const auto& [name, record] : current_.files) {
    if (!current_.lost.contains(name))
      current_.stamps[name] = fileSystem().stamp(current_.directory / name);
  }
  if (current_.origin.position > origin_.position) origin_ = current_.origin;
  if (mirror_ != nullptr) mirror_->offer(current_);
}

/// The next commit must come after all that it abandons, even if no mirror is at hand.
void CheckpointStore::noteGoingBack() {
  goesBack_ = true;
  for (const Generation& generation : generations()) {
    if (generation.origin.position > origin_.position) origin_ = generation.origin;
  }
}

Origin CheckpointStore::originOfCommit(std::uint64_t id) const {
  if (origin_.run.empty()) return {};
  const std::string position =
      origin_.position.substr(0, origin_.position.find('/') + 1) + StoreEntry{id}.name();
  return {origin_.run, position, goesBack_ ? position : origin_.floor};
}

/// Verifies the parent's files that didn't change. Otherwise the first save after a start would
/// have to copy them.
void CheckpointStore::findFilesToReuse() {
  if (current_.parent == 0 || previous_.id != 0) return;
  FileSystem& files = fileSystem();
  try {
    previous_ = {detail::readManifest(files, directory_, {current_.parent}), {}};
    for (const auto& [name, record] : previous_.files) {
      if (record.rank != 0 || !current_.files.contains(name) ||
          current_.files.at(name).checksum != record.checksum)
        continue;
      const Path file = previous_.directory / name;
      const std::string stamp = files.stamp(file);
      if (detail::checksumLike(record.checksum, files, file, stop_, options_.lanes) ==
          record.checksum)
        previous_.stamps[name] = stamp;
    }
  } catch (const Damaged&) {
    // A file that isn't known to be intact is copied instead.
  } catch (const std::system_error&) {
    // A file that can't be read is copied too.
  }
}

std::vector<Generation> CheckpointStore::generations() {
  std::vector<Generation> found;
  if (options_.readOnly && !fileSystem().exists(directory_)) return found;
  for (const StoreEntry entry : detail::listStore(fileSystem(), directory_).generations) {
    if (auto generation = detail::readManifestIfSound(fileSystem(), directory_, entry))
      found.push_back(std::move(*generation));
  }
  return found;
}

void CheckpointStore::requireNoDraft() const {
  if (drafting_) throw std::logic_error("a draft of " + inQuotes(directory_) + " is still open");
}

void CheckpointStore::requireLock() const {
  if (options_.readOnly) throw SaveError(inQuotes(directory_) + " is open only for reading");
  if (lock_ && lock_->isVoid()) {
    throw SaveError("this process no longer holds " + inQuotes(directory_) +
                    ": it or its lock was removed, or another process has it");
  }
}

Generation CheckpointStore::emptyDraft(std::uint64_t id) const {
  return {.id = id,
          .parent = current_.id,
          .directory = directory_ / StoreEntry{id, true}.name(),
          .fileSystem = &fileSystem(),
          .keepLast = options_.keepLast,
          .lanes = options_.lanes};
}

Draft CheckpointStore::begin() {
  requireNoDraft();
  requireLock();
  Generation generation = saving([&] {
    Generation empty =
        emptyDraft(std::max(leastId_, detail::listStore(fileSystem(), directory_).nextId));
    fileSystem().makeDirectory(empty.directory);
    return empty;
  });
  return {*this, std::move(generation), 0, 0};
}

void CheckpointStore::prepareSnapshot(std::uint64_t bytes, const StopToken& until) {
  snapshots_->prepare(bytes, until);
}

Generation CheckpointStore::save(const std::function<void(Draft&)>& produce) {
  prune(
      {});  // A stop may have interrupted the last pruning, and the disk may have no room to spare.
  Draft draft = begin();
  produce(draft);
  Generation generation = draft.commit();
  prune(stop_);
  return generation;
}

void CheckpointStore::prune(const StopToken& until) {
  requireNoDraft();
  if (options_.readOnly) return;
  try {
    requireLock();
    FileSystem& files = fileSystem();
    const detail::Listing listing = detail::listStore(files, directory_);
    for (const StoreEntry draft : listing.drafts) {
      if (!until.stopRequested()) detail::removeDraft(files, directory_ / draft.name(), until);
    }
    const std::vector<Generation> all =
        current_.id == 0 ? generations() : std::vector<Generation>();
    const Generation& kept = all.empty() ? current_ : all.front();
    for (const StoreEntry entry :
         detail::entriesToDrop(kept, options_.keepLast, listing.generations)) {
      if (until.stopRequested()) return;
      if (const auto generation = detail::readManifestIfSound(files, directory_, entry)) {
        detail::removeGeneration(*generation, until);
      } else {
        detail::removeIfEmpty(files, directory_ / entry.name());
      }
    }
  } catch (const std::runtime_error& error) {
    options_.log(LogLevel::Warning, std::string("Old checkpoints remain: ") + error.what());
  }
}

}  // namespace fermata
