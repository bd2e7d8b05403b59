// Reads and verifies a generation, and tells damage apart from errors that say nothing about it.

#pragma once

#include <exception>
#include <mutex>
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

/// Remembers which files of a generation have been verified, while a host loads it. Any thread may
/// call it.
class LoadRecord {
 public:
  explicit LoadRecord(StopToken stop) : stop_(std::move(stop)) {}

  /// Reads a file into `targets` and checks it. Returns false, and reads nothing, if that file
  /// needs no check. Throws `Damaged`, `Stopped`, or what the file system throws.
  bool verify(const Generation& generation, const std::string& name,
              const std::vector<ReadTarget>& targets = {});
  /// Throws the first damage again, in case the host has swallowed it.
  void throwIfDamaged();
  /// Makes `verify` skip a file from now on.
  void skip(const std::string& name);

  const StopToken& stop() const { return stop_; }

 private:
  StopToken stop_;
  std::mutex mutex_;
  std::set<std::string> verified_;
  std::exception_ptr damage_;
};

/// Throws `Damaged`, `InputError` for a later format, or what the file system throws.
Generation readManifest(FileSystem& files, const Path& store, StoreEntry entry);
/// Reads the manifest, lets `load` read the files, and verifies this rank's share of those that it
/// hasn't read. It fails as `readManifest` does, or throws `Stopped` or what `load` throws.
Generation loadAndVerify(const Path& store, StoreEntry entry, const StoreOptions& options,
                         const StopToken& stop,
                         const std::function<void(const Generation&)>& load = {},
                         const Ranks& ranks = {});

/// Works like `readManifest`, but returns nothing instead of throwing `Damaged`.
std::optional<Generation> readManifestIfSound(FileSystem& files, const Path& store,
                                              StoreEntry entry);

}  // namespace fermata::detail
