#include "checkpoint/verification.hpp"

#include <algorithm>
#include <system_error>

#include "checkpoint/lane_reader.hpp"

namespace fermata {
namespace detail {
namespace {

/// Runs `read`. A file that is missing, or that the disk can't read, counts as damage. Any other
/// error, such as a lack of permission or descriptors, says nothing about the checkpoint, and is
/// thrown unchanged.
template <class Read>
auto detectingDamage(Read read) {
  try {
    return read();
  } catch (const std::system_error& error) {
    using std::errc;
    if (error.code() == errc::io_error) throw Unreadable(error.what());
    for (const errc damage :
         {errc::no_such_file_or_directory, errc::not_a_directory, errc::is_a_directory}) {
      if (error.code() == damage) throw Damaged(error.what());
    }
    throw;
  }
}

/// Even a manifest that is damaged usually still shows this.
bool seemsKeptForGood(FileSystem& files, const Path& generation) try {
  return readFile(files, generation / kManifestName).find(kKeptForGoodLine) != std::string::npos;
} catch (const std::system_error&) {
  return false;
}

/// Whether the generation is no longer needed. A run is then removing it, or was stopped while it
/// did so.
bool isDropped(FileSystem& files, const Path& store, StoreEntry entry) {
  const std::vector<StoreEntry> all = listStore(files, store).generations;
  const auto newer = std::ranges::count_if(all, [&](auto other) { return other.id > entry.id; });
  if (newer == 0) return false;
  const Generation newest = readManifestIfSound(files, store, all.front()).value_or(Generation{});
  if (newest.replaces == entry.id) return true;
  return newer >= newest.keepLast && !seemsKeptForGood(files, store / entry.name());
}

/// Throws `Damaged` unless the file matches its record.
void readAndCheck(const Generation& generation, const std::string& name,
                  const std::vector<ReadTarget>& targets, const StopToken& stop) {
  const std::string& checksum = generation.files.at(name).checksum;
  const FileRecord found = detectingDamage([&] {
    return readInLanes(*generation.fileSystem, generation.directory / name,
                       {targets, kindOf(checksum), generation.lanes}, stop);
  });
  if (found.checksum != checksum) throw Damaged(name + " doesn't match its checksum");
}

}  // namespace

Generation readManifest(FileSystem& files, const Path& store, StoreEntry entry) {
  const Path directory = store / entry.name();
  Generation generation = parseManifest(
      detectingDamage([&] { return readFile(files, directory / kManifestName); }), directory);
  if (generation.id != entry.id) throw Damaged("its manifest is that of another generation");
  generation.fileSystem = &files;
  return generation;
}

std::optional<Generation> readManifestIfSound(FileSystem& files, const Path& store,
                                              StoreEntry entry) {
  try {
    return readManifest(files, store, entry);
  } catch (const Damaged&) {
    return std::nullopt;
  }
}

bool LoadRecord::verify(const Generation& generation, const std::string& name,
                        const std::vector<ReadTarget>& targets) {
  if (const std::lock_guard lock(mutex_); verified_.contains(name)) return false;
  try {
    readAndCheck(generation, name, targets, stop_);
  } catch (const Damaged&) {
    if (const std::lock_guard lock(mutex_); !damage_) damage_ = std::current_exception();
    throw;
  }
  skip(name);
  return true;
}

void LoadRecord::throwIfDamaged() {
  const std::lock_guard lock(mutex_);
  if (damage_) std::rethrow_exception(damage_);
}

void LoadRecord::skip(const std::string& name) {
  const std::lock_guard lock(mutex_);
  verified_.insert(name);
}

Generation loadAndVerify(const Path& store, StoreEntry entry, const StoreOptions& options,
                         const StopToken& stop, const std::function<void(const Generation&)>& load,
                         const Ranks& ranks) {
  Generation generation = readManifest(*options.fileSystem, store, entry);
  generation.lanes = options.lanes;
  const auto record = std::make_shared<LoadRecord>(stop);
  // The host needs to know which of these are lost before it loads.
  for (const std::string& name : options.derivedFiles) {
    try {
      if (generation.files.contains(name)) readAndCheck(generation, name, {}, stop);
    } catch (const Damaged&) {
      generation.lost.insert(name);
    }
    record->skip(name);
  }
  const auto verifyShare = [&](int rank, int count) {
    record->throwIfDamaged();
    for (const auto& [name, file] : generation.files) {
      if (file.rank % count == rank) record->verify(generation, name);
    }
  };

  generation.load = record;
  try {
    if (load) load(generation);
  } catch (const Stopped&) {
    throw;
  } catch (...) {
    verifyShare(0, 1);  // Damage may be what the host has tripped over.
    throw;
  }
  verifyShare(ranks.rank, ranks.count);
  generation.load.reset();
  return generation;
}

}  // namespace detail

StoreReport inspectStore(FileSystem& files, const Path& directory, const StopToken& stop,
                         const std::set<std::string>& derivedFiles) {
  StoreReport report;
  try {
    const std::optional<std::string> holder =
        files.lockHolder(directory / CheckpointStore::kLockName);
    report.inUse = holder.has_value();
    report.holder = holder.value_or("");
  } catch (const std::system_error&) {
    report.lockIsKnown = false;
  }
  std::uint64_t replaced = 0;  // A replaced generation is the next to be removed.
  for (const detail::StoreEntry entry : detail::listStore(files, directory).generations) {
    if (entry.id == replaced) continue;
    StoreReport::Entry found{.directory = directory / entry.name(), .id = entry.id};
    try {
      const Generation generation = detail::loadAndVerify(
          directory, entry, {.fileSystem = &files, .derivedFiles = derivedFiles}, stop);
      found.keptForGood = generation.keptForGood;
      found.restores = generation.restores;
      replaced = generation.replaces;
      found.usable = true;
      if (!generation.lost.empty()) {
        found.damage = *generation.lost.begin() +
                       " doesn't match its checksum, but a resume writes it again from the others";
      }
    } catch (const detail::Damaged& damage) {
      found.damage = damage.what();
    }
    if (found.damage.empty() || !detail::isDropped(files, directory, entry))
      report.generations.push_back(found);
  }
  return report;
}

}  // namespace fermata
