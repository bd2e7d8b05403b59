#include <algorithm>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"
#include "fermata/checkpoint.hpp"
#include "fermata/checksum.hpp"

namespace fermata {
namespace {

using detail::Damaged;
using detail::StoreEntry;

std::string quoted(const Path& path) { return "'" + path.string() + "'"; }

/// Runs `read`. A file that is gone, or that the disk can't give back, is damage. Any other error,
/// such as a lack of permission or descriptors, says nothing about the checkpoint, and passes.
template <class Read>
auto detectingDamage(Read read) {
  try {
    return read();
  } catch (const std::system_error& error) {
    using std::errc;
    for (const errc damage : {errc::no_such_file_or_directory, errc::io_error,
                              errc::not_a_directory, errc::is_a_directory}) {
      if (error.code() == damage) throw Damaged(error.what());
    }
    throw;
  }
}

Generation readManifest(FileSystem& files, const Path& store, StoreEntry entry) {
  const Path directory = store / entry.name();
  Generation generation = detail::parseManifest(
      detectingDamage([&] { return readFile(files, directory / detail::kManifestName); }),
      directory);
  if (generation.id != entry.id) throw Damaged("its manifest is that of another generation");
  generation.fileSystem = &files;
  return generation;
}

void verify(FileSystem& files, const Generation& generation, const StopToken& stop) {
  for (const auto& [name, record] : generation.files) {
    const Path file = generation.directory / name;
    if (detectingDamage([&] { return checksumOfFile(files, file, stop); }) != record.checksum) {
      throw Damaged(name + " doesn't match its checksum");
    }
  }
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
  if (!directory_.has_filename()) directory_ = directory_.parent_path();  // A trailing slash.
  detail::saving([&] {
    makeDurably(fileSystem(), directory_);
    lock();
    // A predecessor may have died between its rename and its sync. Its commit must be durable
    // before anything older is dropped.
    fileSystem().syncDirectory(directory_);
  });
}

void CheckpointStore::lock() {
  const auto start = std::chrono::steady_clock::now();
  for (bool announced = false;; announced = true) {
    try {
      lock_ = fileSystem().tryLock(directory_ / kLockName);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::no_lock_available) throw;
      options_.log(LogLevel::Warning, "The file system of " + quoted(directory_) +
                                          " has no locks: run only one process on it at a time");
      return;
    }
    if (lock_) return;
    if (std::chrono::steady_clock::now() - start >= options_.lockWait) {
      throw std::runtime_error("another process is using " + quoted(directory_));
    }
    if (!announced) {
      options_.log(LogLevel::Info,
                   "Waiting for another process to let go of " + quoted(directory_));
    }
    if (!stop_.sleepFor(std::chrono::milliseconds(20))) throw Stopped();
  }
}

void CheckpointStore::makeCurrent(Generation generation) {
  current_ = std::move(generation);
  stamps_.clear();
  for (const auto& [name, record] : current_.files)
    stamps_[name] = fileSystem().stamp(current_.directory / name);
}

std::optional<Generation> CheckpointStore::latest() {
  bool sawDamage = false;
  for (const StoreEntry entry : detail::listEntries(fileSystem(), directory_)) {
    if (entry.draft) continue;
    try {
      Generation generation = readManifest(fileSystem(), directory_, entry);
      verify(fileSystem(), generation, stop_);
      makeCurrent(std::move(generation));
      return current_;
    } catch (const Damaged& damage) {
      sawDamage = true;
      options_.log(LogLevel::Warning, "Checkpoint " + quoted(directory_ / entry.name()) +
                                          " is damaged: " + damage.what());
    }
  }
  if (sawDamage) {
    throw InputError(
        "every checkpoint in " + quoted(directory_) +
        " is damaged; restore one from a backup, or move the folder away to start again");
  }
  return std::nullopt;
}

std::vector<Generation> CheckpointStore::generations() {
  std::vector<Generation> found;
  for (const StoreEntry entry : detail::listEntries(fileSystem(), directory_)) {
    try {
      if (!entry.draft) found.push_back(readManifest(fileSystem(), directory_, entry));
    } catch (const Damaged&) {
      continue;
    }
  }
  return found;
}

void CheckpointStore::requireNoDraft() const {
  if (drafting_) throw std::logic_error("a draft of " + quoted(directory_) + " is still open");
}

Draft CheckpointStore::begin() {
  requireNoDraft();
  if (lock_ && lock_->isVoid()) {
    // Another run may have taken the name by now.
    throw SaveError(quoted(directory_) + " or its lock was removed while this run was using it");
  }
  Generation generation = detail::saving([&] {
    const std::vector<StoreEntry> entries = detail::listEntries(fileSystem(), directory_);
    const StoreEntry draft{entries.empty() ? 1 : entries.front().id + 1, true};
    fileSystem().makeDirectory(directory_ / draft.name());
    return Generation{.id = draft.id,
                      .parent = current_.id,
                      .directory = directory_ / draft.name(),
                      .fileSystem = &fileSystem()};
  });
  return {*this, std::move(generation)};
}

Generation CheckpointStore::save(const std::function<void(Draft&)>& produce) {
  prune({});  // A stop may have cut the last one short, and there is room only for three.
  Draft draft = begin();
  produce(draft);
  Generation generation = draft.commit();
  prune(stop_);
  return generation;
}

void CheckpointStore::prune(const StopToken& until) {
  requireNoDraft();
  try {
    const std::vector<Generation> all =
        current_.id == 0 ? generations() : std::vector<Generation>();
    const Generation& kept = all.empty() ? current_ : all.front();
    // A host that commits without calling `latest` names no parent: it keeps the next newest.
    std::uint64_t spare = kept.parent;
    for (const StoreEntry entry : detail::listEntries(fileSystem(), directory_)) {
      if (until.stopRequested()) return;
      // A newer generation that failed to verify stays until there is a newer one still.
      const bool older = !entry.draft && entry.id < kept.id;
      if (older && spare == 0 && kept.replaces == 0) spare = entry.id;
      if (entry.draft || (older && entry.id != spare)) {
        detail::removeEntry(fileSystem(), directory_ / entry.name(), until);
      }
    }
  } catch (const std::runtime_error& error) {
    options_.log(LogLevel::Warning, std::string("Old checkpoints remain: ") + error.what());
  }
}

StoreReport inspectStore(FileSystem& files, const Path& directory, const StopToken& stop) {
  StoreReport report;
  try {
    const Path lock = directory / CheckpointStore::kLockName;
    report.inUse = files.exists(lock) && !files.tryLock(lock);
  } catch (const std::system_error&) {
    // There are no locks here, or the store is somebody else's.
  }
  std::uint64_t replaced = 0;  // It is the next to be dropped.
  for (const StoreEntry entry : detail::listEntries(files, directory)) {
    if (entry.draft || entry.id == replaced) continue;
    std::string damage;
    try {
      const Generation generation = readManifest(files, directory, entry);
      verify(files, generation, stop);
      replaced = generation.replaces;
    } catch (const Damaged& found) {
      // Once it has two newer ones, it is being dropped, or a stop has left it half so.
      const auto entries = detail::listEntries(files, directory);
      const auto isNewer = [&](StoreEntry other) { return !other.draft && other.id > entry.id; };
      if (std::count_if(entries.begin(), entries.end(), isNewer) >= 2) continue;
      damage = found.what();
    }
    report.generations.push_back({directory / entry.name(), damage, entry.id});
  }
  return report;
}

}  // namespace fermata
