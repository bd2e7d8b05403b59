#pragma once

#include <optional>
#include <set>
#include <string>

#include "checkpoint/layout.hpp"
#include "checkpoint/manifest.hpp"

// Reading a generation, and telling damage from errors that say nothing about it.
namespace fermata::detail {

/// Damage that consists of I/O errors. The file may yet be sound, on a disk that comes back.
class Unreadable : public Damaged {
 public:
  using Damaged::Damaged;
};

/// These throw `Damaged`, `InputError` for a later format, or what the file system throws.
Generation readManifest(FileSystem& files, const Path& store, StoreEntry entry);
/// It also throws `Stopped`.
Generation readAndVerify(FileSystem& files, const Path& store, StoreEntry entry,
                         const std::set<std::string>& derivedFiles, const StopToken& stop);

/// Nothing in place of `Damaged`.
std::optional<Generation> readManifestIfSound(FileSystem& files, const Path& store,
                                              StoreEntry entry);

}  // namespace fermata::detail
