#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

/// A directory in a store: "00000007" is a generation, and "00000008.draft" one not committed.
struct StoreEntry {
  std::uint64_t id = 0;
  bool draft = false;

  std::string name() const;
};

/// What a store's directory holds.
struct Listing {
  /// Newest first. Each has its manifest, or else a name that starts with 0, and so may have lost
  /// it.
  std::vector<StoreEntry> generations;
  /// Those whose numbers the store has given out.
  std::vector<StoreEntry> drafts;
  std::uint64_t nextId = 1;
};

/// It leaves out what is plainly somebody else's, such as a folder that is named after a date.
Listing listStore(FileSystem& files, const Path& store);

/// These remove what is provably the store's, or as much as they get to before a stop. Neither
/// touches a link. A generation's manifest goes last, so that the rest can still be told.
void removeDraft(FileSystem& files, const Path& directory, const StopToken& stop = {});
void removeGeneration(const Generation& generation, const StopToken& stop);
void removeIfEmpty(FileSystem& files, const Path& directory);

}  // namespace fermata::detail
