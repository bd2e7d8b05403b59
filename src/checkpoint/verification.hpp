// Reads and verifies a generation, and tells damage apart from errors that say nothing about it.

#pragma once

#include <optional>
#include <set>
#include <string>

#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"

namespace fermata::detail {

/// Damage that shows as I/O errors. The file may still be intact, if the disk recovers.
class Unreadable : public Damaged {
 public:
  using Damaged::Damaged;
};

/// Throws `Damaged`, `InputError` for a later format, or what the file system throws.
Generation readManifest(FileSystem& files, const Path& store, StoreEntry entry);
/// Also verifies the generation's files. It fails as `readManifest` does, or throws `Stopped`.
Generation readAndVerify(FileSystem& files, const Path& store, StoreEntry entry,
                         const std::set<std::string>& derivedFiles, const StopToken& stop);

/// Works like `readManifest`, but returns nothing instead of throwing `Damaged`.
std::optional<Generation> readManifestIfSound(FileSystem& files, const Path& store,
                                              StoreEntry entry);

}  // namespace fermata::detail
