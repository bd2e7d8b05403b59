// Names, lists and removes the directories in a checkpoint store.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

/// A directory in a store. "00000007" is a generation, and "00000008.draft" is a draft.
struct StoreEntry {
  std::uint64_t id = 0;
  bool draft = false;

  std::string name() const;
};

/// What a store's directory holds.
struct Listing {
  /// The generations, newest first. Each either has its manifest, or has a name that starts with 0
  /// and so may have lost its manifest.
  std::vector<StoreEntry> generations;
  /// The drafts whose numbers the store has assigned.
  std::vector<StoreEntry> drafts;
  std::uint64_t nextId = 1;
};

/// Leaves out anything that is clearly not the store's, such as a folder named after a date.
Listing listStore(FileSystem& files, const Path& store);

/// Returns nothing unless `path` is a real folder. A link to a folder doesn't count.
std::optional<std::vector<std::string>> namesInFolder(FileSystem& files, const Path& path);

/// These remove only what is certainly the store's, and a stop may interrupt them. They never touch
/// a link. A generation's manifest is removed last, so that its other files can still be
/// identified.
void removeDraft(FileSystem& files, const Path& directory, const StopToken& stop = {});
void removeFromDraft(FileSystem& files, const Path& path);
void removeGeneration(const Generation& generation, const StopToken& stop);
void removeIfEmpty(FileSystem& files, const Path& directory);

}  // namespace fermata::detail
