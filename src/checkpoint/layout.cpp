#include "checkpoint/layout.hpp"

#include <algorithm>
#include <charconv>

namespace fermata::detail {

std::string StoreEntry::name() const {
  constexpr std::size_t kDigits = 8;
  std::string text = std::to_string(id);
  text.insert(0, kDigits - std::min(kDigits, text.size()), '0');
  return draft ? text + ".draft" : text;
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
  for (const std::string& name : files.list(directory)) {
    if (stop.stopRequested()) return;
    try {
      files.remove(directory / name);
    } catch (const std::system_error& error) {
      // A host's library may have made a folder where it was to write a file.
      if (error.code() != std::errc::directory_not_empty) throw;
      removeEntry(files, directory / name, stop);
    }
  }
  if (!stop.stopRequested()) files.remove(directory);
}

}  // namespace fermata::detail
