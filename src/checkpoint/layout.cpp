#include "checkpoint/layout.hpp"

#include <algorithm>
#include <charconv>
#include <set>

#include "checkpoint/verification.hpp"

namespace fermata::detail {
namespace {

constexpr const char* kDraftEnding = ".draft";

bool removeUnlessFull(FileSystem& files, const Path& path) {
  try {
    files.remove(path);
    return true;
  } catch (const std::system_error& error) {
    // POSIX allows either error for a directory that isn't empty.
    if (error.code() != std::errc::directory_not_empty && error.code() != std::errc::file_exists)
      throw;
    return false;
  }
}

/// Returns false if a stop has interrupted it.
bool removeTree(FileSystem& files, const Path& path, const StopToken& stop) {
  // This removes a link itself, so nothing behind the link is touched.
  if (removeUnlessFull(files, path)) return true;
  for (const std::string& name : files.list(path)) {
    if (stop.stopRequested() || !removeTree(files, path / name, stop)) return false;
  }
  files.remove(path);
  return true;
}

/// A backup copy that is named after a date has the manifest of a generation with another id.
bool hasOwnManifest(FileSystem& files, const Path& store, StoreEntry entry) {
  try {
    return readManifestIfSound(files, store, entry).has_value();
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::permission_denied) throw;
    return false;
  }
}

}  // namespace

std::optional<std::vector<std::string>> namesInFolder(FileSystem& files, const Path& path) {
  try {
    if (!files.isLink(path)) return files.list(path);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::not_a_directory) throw;
  }
  return std::nullopt;
}

std::string StoreEntry::name() const {
  constexpr std::size_t kDigits = 8;
  std::string text = std::to_string(id);
  text.insert(0, kDigits - std::min(kDigits, text.size()), '0');
  return draft ? text + kDraftEnding : text;
}

Listing listStore(FileSystem& files, const Path& store) {
  Listing listing;
  std::set<std::uint64_t> taken;
  for (const std::string& name : files.list(store)) {
    StoreEntry entry;
    const char* end = name.data() + name.size();
    entry.draft = std::from_chars(name.data(), end, entry.id).ptr != end;
    if (entry.name() != name) continue;
    taken.insert(entry.id);
    if (entry.draft) {
      listing.drafts.push_back(entry);
    } else if (name.front() == '0' || hasOwnManifest(files, store, entry)) {
      listing.generations.push_back(entry);
      listing.nextId = std::max(listing.nextId, entry.id + 1);
    }
  }
  while (taken.contains(listing.nextId)) ++listing.nextId;
  std::erase_if(listing.drafts, [&](StoreEntry draft) { return draft.id > listing.nextId; });
  std::ranges::sort(listing.generations, std::greater(), &StoreEntry::id);
  return listing;
}

void removeDraft(FileSystem& files, const Path& directory, const StopToken& stop) {
  if (namesInFolder(files, directory)) removeTree(files, directory, stop);
}

void removeFromDraft(FileSystem& files, const Path& path) { removeTree(files, path, {}); }

void removeGeneration(const Generation& generation, const StopToken& stop) {
  FileSystem& files = *generation.fileSystem;
  const auto isLink = [&](const std::string& folder) {
    return files.isLink(generation.directory / folder);
  };
  if (files.isLink(generation.directory) || std::ranges::any_of(generation.folders, isLink)) return;
  for (const auto& [name, record] : generation.files) {
    if (stop.stopRequested()) return;
    files.remove(generation.directory / name);
  }
  // A folder's name sorts before the names within it.
  for (auto folder = generation.folders.rbegin(); folder != generation.folders.rend(); ++folder)
    removeUnlessFull(files, generation.directory / *folder);
  files.remove(generation.directory / kManifestName);
  removeUnlessFull(files, generation.directory);
}

void removeIfEmpty(FileSystem& files, const Path& directory) {
  if (const auto names = namesInFolder(files, directory); names && names->empty())
    files.remove(directory);
}

}  // namespace fermata::detail
