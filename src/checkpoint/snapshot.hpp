// Copies the memory of staged files, so that training can change it while the copy is written.

#pragma once

#include <memory>
#include <vector>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

/// Owns the host's memory for snapshots. Fresh pages cost several times as much as the copy itself,
/// so it keeps them between saves, but marks them as free: the kernel takes them back if anything
/// else needs them. It borrows the options.
class SnapshotMemory {
 public:
  explicit SnapshotMemory(const StoreOptions& options) : options_(options) {}

  /// Points each part that is only borrowed at a copy, which the part then owns. Memory that
  /// several parts share is copied once. Returns false, and changes nothing, if there is no room or
  /// `stop` is stopped.
  bool take(const std::vector<FileContent::Part*>& parts, const StopToken& stop);
  /// Implements `CheckpointStore::prepareSnapshot`.
  void prepare(std::uint64_t bytes, const StopToken& until);

 private:
  /// Returns null if there is no room.
  std::shared_ptr<std::byte> lease(std::uint64_t bytes);
  bool lackRoomFor(std::uint64_t bytes, const char* why);

  const StoreOptions& options_;
  std::shared_ptr<std::byte> memory_;
  std::uint64_t size_ = 0;
  bool hasLogged_ = false;
};

}  // namespace fermata::detail
