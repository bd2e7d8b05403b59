#include "checkpoint/verification.hpp"

#include <algorithm>
#include <system_error>

#include "fermata/checksum.hpp"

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

/// Whether the generation is no longer needed. A run is then removing it, or was stopped while it
/// did so.
bool isDropped(FileSystem& files, const Path& store, StoreEntry entry) {
  const std::vector<StoreEntry> all = listStore(files, store).generations;
  const auto newer = std::ranges::count_if(all, [&](auto other) { return other.id > entry.id; });
  if (newer != 1) return newer > 1;
  const std::optional<Generation> newest = readManifestIfSound(files, store, all.front());
  return newest && newest->replaces == entry.id;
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

Generation readAndVerify(FileSystem& files, const Path& store, StoreEntry entry,
                         const std::set<std::string>& derivedFiles, const StopToken& stop) {
  Generation generation = readManifest(files, store, entry);
  for (const auto& [name, record] : generation.files) {
    const Path file = generation.directory / name;
    try {
      if (detectingDamage([&] { return checksumOfFile(files, file, stop); }) != record.checksum)
        throw Damaged(name + " doesn't match its checksum");
    } catch (const Damaged&) {
      if (!derivedFiles.contains(name)) throw;
      generation.lost.insert(name);
    }
  }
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
      const Generation generation =
          detail::readAndVerify(files, directory, entry, derivedFiles, stop);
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
