#pragma once

#include <cstdint>
#include <string>
#include <system_error>
#include <vector>

#include "fermata/errors.hpp"
#include "fermata/file_system.hpp"

namespace fermata::detail {

/// A directory in a store: "00000007" is a generation, and "00000008.draft" one not committed.
struct StoreEntry {
  std::uint64_t id = 0;
  bool draft = false;

  std::string name() const;
};

/// Newest first. Names of any other form are left alone.
std::vector<StoreEntry> listEntries(FileSystem& files, const Path& store);

/// Removes a directory and the files in it, or as many as it gets to before a stop.
void removeEntry(FileSystem& files, const Path& directory, const StopToken& stop = {});

/// Runs a part of a save, and reports the file system's failures as `SaveError`.
template <class Action>
auto saving(const Action& action) {
  try {
    return action();
  } catch (const std::system_error& error) {
    throw SaveError(error.what());
  }
}

}  // namespace fermata::detail
