#include <stdexcept>
#include <system_error>
#include <utility>

#include "base/save_error.hpp"
#include "checkpoint/verification.hpp"
#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"

namespace fermata {
namespace {

using detail::Damaged;
using detail::StoreEntry;

std::string quoted(const Path& path) { return "'" + path.string() + "'"; }

/// A run removes its generations oldest first, so the remaining parents form an unbroken chain.
/// Returns the id of the missing parent at which the chain ends, or 0. Anything older than that was
/// copied into the store.
std::uint64_t endOfLineage(const Generation& newest, const std::vector<StoreEntry>& entries) {
  const Path store = directoryOf(newest.directory);
  std::uint64_t wanted = newest.parent;
  for (const StoreEntry entry : entries) {
    if (entry.id >= newest.id || (wanted != 0 && entry.id > wanted)) continue;
    if (entry.id < wanted) break;
    // A run that started afresh names no parent, and replaces all generations before it.
    wanted =
        detail::readManifestIfSound(*newest.fileSystem, store, entry).value_or(Generation{}).parent;
  }
  return wanted;
}

/// Returns the generations to remove, oldest first. A newer generation that failed to verify stays
/// until an even newer one is committed.
std::vector<StoreEntry> entriesToDrop(const Generation& kept,
                                      const std::vector<StoreEntry>& entries) {
  std::vector<StoreEntry> dropped;
  // A host that commits without calling `latest` names no parent, so the next newest is kept.
  std::uint64_t spare = kept.parent;
  for (const StoreEntry entry : entries) {
    if (entry.id >= kept.id) continue;
    if (spare == 0 && kept.replaces == 0) spare = entry.id;
    if (entry.id != spare) dropped.insert(dropped.begin(), entry);
  }
  const std::uint64_t end = dropped.empty() ? 0 : endOfLineage(kept, entries);
  std::erase_if(dropped, [&](StoreEntry entry) { return entry.id < end; });
  return dropped;
}

void logCopiedGenerations(const Generation& newest, const std::vector<StoreEntry>& entries,
                          const LogSink& log) {
  const Path store = directoryOf(newest.directory);
  const std::uint64_t end = endOfLineage(newest, entries);
  for (const StoreEntry entry : entries) {
    if (entry.id >= end || !detail::readManifestIfSound(*newest.fileSystem, store, entry)) continue;
    log(LogLevel::Warning, "Checkpoint " + quoted(store / entry.name()) +
                               " was copied here, and stays. The run goes on from the later " +
                               quoted(newest.directory) + "; to go back, move the later ones away");
  }
  // A stop leaves at most one generation to remove. If there are more, they may be a recent backup
  // whose chain is unbroken.
  std::vector<StoreEntry> dropped = entriesToDrop(newest, entries);
  std::erase_if(dropped, [&](StoreEntry entry) {
    return !detail::readManifestIfSound(*newest.fileSystem, store, entry);
  });
  if (dropped.size() < 2) return;
  log(LogLevel::Warning, "The run goes on from " + quoted(newest.directory) +
                             ", and its checkpoints up to " +
                             quoted(store / dropped.back().name()) + " are due to be dropped");
}

void makeDurably(FileSystem& files, const Path& directory) {
  const Path parent = directoryOf(directory);
  if (parent != directory && !files.exists(parent)) makeDurably(files, parent);
  files.makeDirectory(directory);
  files.syncDirectory(parent);
}

}  // namespace

CheckpointStore::CheckpointStore(Path directory, StopToken stop, StoreOptions options)
    : directory_(std::move(directory)), stop_(std::move(stop)), options_(std::move(options)) {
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

void CheckpointStore::lock() {
  const Path file = directory_ / kLockName;
  const auto holder = [&] {
    const std::string name = fileSystem().lockHolder(file).value_or("");
    return name.empty() ? "" : " (" + name + ")";
  };
  const auto start = std::chrono::steady_clock::now();
  for (bool announced = false;; announced = true) {
    try {
      lock_ = fileSystem().tryLock(file);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_lock_available) throw;
      lock_ = fileSystem().claim(file);
      options_.log(LogLevel::Warning, "The file system of " + quoted(directory_) +
                                          " has no locks, so this run waits for no other");
      return;
    }
    if (lock_) return;
    if (std::chrono::steady_clock::now() - start >= options_.lockWait) {
      throw std::runtime_error("another process is using " + quoted(directory_) + holder() +
                               ". If its machine is gone for good, remove " + quoted(file) +
                               " and start again");
    }
    if (!announced)
      options_.log(LogLevel::Info,
                   "Waiting for another process to let go of " + quoted(directory_) + holder());
    if (!stop_.sleepFor(std::chrono::milliseconds(20))) throw Stopped();
    makeDurably(fileSystem(),
                directory_);  // The holder may have removed a store that it didn't use.
  }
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
    throw SaveError("the file system of " + quoted(directory_) + " can't rename a folder (" +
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
}

/// Verifies the parent's files that didn't change. Otherwise the first save after a start would
/// have to copy them.
void CheckpointStore::findFilesToReuse() {
  if (options_.readOnly || current_.parent == 0 || previous_.id != 0) return;
  FileSystem& files = fileSystem();
  try {
    previous_ = {detail::readManifest(files, directory_, {current_.parent}), {}};
    for (const auto& [name, record] : previous_.files) {
      if (!current_.files.contains(name) || current_.files.at(name).checksum != record.checksum)
        continue;
      const Path file = previous_.directory / name;
      const std::string stamp = files.stamp(file);
      if (checksumOfFile(files, file, stop_) == record.checksum) previous_.stamps[name] = stamp;
    }
  } catch (const Damaged&) {
    // A file that isn't known to be intact is copied instead.
  } catch (const std::system_error&) {
    // A file that can't be read is copied too.
  }
}

std::optional<Generation> CheckpointStore::latest() {
  if (options_.readOnly && !fileSystem().exists(directory_)) return std::nullopt;
  const std::vector<StoreEntry> entries = detail::listStore(fileSystem(), directory_).generations;
  bool unreadable = false;
  for (const StoreEntry entry : entries) {
    try {
      makeCurrent(
          detail::readAndVerify(fileSystem(), directory_, entry, options_.derivedFiles, stop_));
    } catch (const Damaged& damage) {
      unreadable = unreadable || dynamic_cast<const detail::Unreadable*>(&damage) != nullptr;
      options_.log(LogLevel::Warning, "Checkpoint " + quoted(directory_ / entry.name()) +
                                          " is damaged: " + damage.what());
      continue;
    }
    logCopiedGenerations(current_, entries, options_.log);
    findFilesToReuse();
    return current_;
  }
  if (entries.empty()) return std::nullopt;
  if (unreadable) {
    throw std::system_error(std::make_error_code(std::errc::io_error),
                            "no checkpoint in " + quoted(directory_) + " can be read at present");
  }
  throw InputError(
      "every checkpoint in " + quoted(directory_) +
      " is damaged; restore one from a backup, or move the folder away to start again");
}

std::optional<Generation> CheckpointStore::goBackTo(std::uint64_t id) {
  try {
    makeCurrent(
        detail::readAndVerify(fileSystem(), directory_, {id}, options_.derivedFiles, stop_));
    return current_;
  } catch (const Damaged&) {
    return std::nullopt;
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
  if (drafting_) throw std::logic_error("a draft of " + quoted(directory_) + " is still open");
}

void CheckpointStore::requireLock() const {
  if (options_.readOnly) throw SaveError(quoted(directory_) + " is open only for reading");
  if (lock_ && lock_->isVoid()) {
    throw SaveError("this process no longer holds " + quoted(directory_) +
                    ": it or its lock was removed, or another process has it");
  }
}

Draft CheckpointStore::begin() {
  requireNoDraft();
  requireLock();
  Generation generation = saving([&] {
    const StoreEntry draft{detail::listStore(fileSystem(), directory_).nextId, true};
    fileSystem().makeDirectory(directory_ / draft.name());
    return Generation{.id = draft.id,
                      .parent = current_.id,
                      .directory = directory_ / draft.name(),
                      .fileSystem = &fileSystem()};
  });
  return {*this, std::move(generation)};
}

Generation CheckpointStore::save(const std::function<void(Draft&)>& produce) {
  prune({});  // A stop may have interrupted the last pruning, and only three may exist at a time.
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
    for (const StoreEntry entry : entriesToDrop(kept, listing.generations)) {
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
