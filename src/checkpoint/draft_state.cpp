#include "checkpoint/draft_state.hpp"

#include <stdexcept>

#include "checkpoint/lane_reader.hpp"
#include "checkpoint/manifest.hpp"

namespace fermata::detail {

void DraftState::requireFree(const std::string& name) const {
  if (!isMemberName(name) || generation.files.contains(name) || generation.folders.contains(name) ||
      staged.contains(name)) {
    throw std::invalid_argument("a checkpoint can't take a file named '" + name + "'");
  }
}

void DraftState::claim(const std::string& name) {
  claimed.insert(name);
  if (spare.erase(name) > 0) files().remove(pathOf(name));
}

void DraftState::requireNoStrayFile() const {
  for (const std::string& name : files().list(generation.directory)) {
    if (generation.files.contains(name) || generation.folders.contains(name) ||
        spare.contains(name)) {
      continue;
    }
    throw SaveError("writing a file in '" + generation.directory.string() + "' has also made '" +
                    name + "', which no checksum would cover");
  }
}

void DraftState::writeUnsynced(const std::string& name,
                               const std::function<void(ByteSink&)>& produce) {
  constexpr std::size_t kMaxOpen = 32;
  syncAllBut(kMaxOpen - 1);
  auto file = files().create(pathOf(name));
  produce(*file);
  file->startSync();
  unsynced.push_back(std::move(file));
}

void DraftState::syncAllBut(std::size_t newest) {
  for (; unsynced.size() > newest; unsynced.pop_front()) unsynced.front()->sync();
}

void DraftState::copyFrom(const Generation& other, const std::string& name, const StopToken& stop) {
  const FileRecord& record = generation.files[name] = other.files.at(name);
  FileRecord found;
  writeUnsynced(name, [&](ByteSink& sink) {
    found = readInLanes(files(), other.directory / name,
                        {.checksum = kindOf(record.checksum), .copy = &sink}, stop);
  });
  if (found.checksum != record.checksum)
    throw SaveError("'" + (other.directory / name).string() + "' has changed, and can't be reused");
}

}  // namespace fermata::detail
