#include "checkpoint/layout.hpp"

#include <algorithm>
#include <charconv>

namespace fermata::detail {
namespace {

constexpr const char* kDraftEnding = ".draft";

bool removeUnlessFull(FileSystem& files, const Path& path) {
  try {
    files.remove(path);
    return true;
  } catch (const std::system_error& error) {
    // POSIX allows either.
    if (error.code() != std::errc::directory_not_empty && error.code() != std::errc::file_exists)
      throw;
    return false;
  }
}

/// Returns false if a stop has cut it short.
bool removeFolder(FileSystem& files, const Path& path, bool mayHoldFolders, const StopToken& stop) {
  // A link goes at once, so that nothing behind it is touched.
  if (removeUnlessFull(files, path)) return true;
  for (const std::string& name : files.list(path)) {
    if (stop.stopRequested()) return false;
    if (!mayHoldFolders) {
      files.remove(path / name);
    } else if (!removeFolder(files, path / name, mayHoldFolders, stop)) {
      return false;
    }
  }
  files.remove(path);
  return true;
}

}  // namespace

std::string StoreEntry::name() const {
  constexpr std::size_t kDigits = 8;
  std::string text = std::to_string(id);
  text.insert(0, kDigits - std::min(kDigits, text.size()), '0');
  return draft ? text + kDraftEnding : text;
}

std::vector<StoreEntry> listEntries(FileSystem& files, const Path& store) {
  std::vector<StoreEntry> entries;
  for (const std::string& name : files.list(store)) {
    StoreEntry entry;
    const char* end = name.data() + name.size();
    entry.draft = std::from_chars(name.data(), end, entry.id).ptr != end;
    if (entry.name() == name) entries.push_back(entry);
  }
  std::sort(entries.begin(), entries.end(), [](auto a, auto b) { return a.id > b.id; });
  return entries;
}

void removeEntry(FileSystem& files, const Path& directory, const StopToken& stop) {
  // In a draft, a host's library may have made a folder. A generation never has one.
  removeFolder(files, directory, directory.extension() == kDraftEnding, stop);
}

}  // namespace fermata::detail
