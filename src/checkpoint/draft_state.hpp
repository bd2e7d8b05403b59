// Holds what a draft knows about its files, for the source files that implement `Draft`.

#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <variant>

#include "fermata/checkpoint.hpp"

namespace fermata::detail {

struct DraftState {
  DraftState(Generation empty, int ownRank, std::uint32_t ticketAttempt)
      : generation(std::move(empty)), rank(ownRank), attempt(ticketAttempt) {}

  FileSystem& files() const { return *generation.fileSystem; }
  Path pathOf(const std::string& name) const { return generation.directory / name; }

  /// Throws `std::invalid_argument` unless a new file or folder may have this name.
  void requireFree(const std::string& name) const;
  /// Makes way for a file or folder that isn't staged, and notes it for a restart.
  void claim(const std::string& name);
  /// Throws `SaveError` if the draft's folder holds anything that the manifest wouldn't list.
  void requireNoStrayFile() const;

  /// Writes a file and leaves its sync for later. Syncing each file in turn would leave the disk
  /// idle between them.
  void writeUnsynced(const std::string& name, const std::function<void(ByteSink&)>& produce);
  void syncAllBut(std::size_t newest);
  /// Copies a file of another generation. Throws `SaveError` if it doesn't match its checksum.
  void copyFrom(const Generation& other, const std::string& name, const StopToken& stop);

  Generation generation;
  int rank;
  std::uint32_t attempt;  ///< It is 0 unless other ranks write into the same folder.

  std::list<std::unique_ptr<WritableFile>> unsynced;
  std::set<std::string> claimed;
  std::set<std::string> reused;
  bool noUpdate = false;
  bool mayHaveStrayFiles = false;
  bool failed = false;
  bool committed = false;

  std::map<std::string, FileContent> staged;
  /// The names of the staged files, and the steps between them.
  std::deque<std::variant<std::string, std::function<void(Draft&)>>> queue;
  /// The files that a flush may have begun. After a restart, they are spare until they are written
  /// over or removed.
  std::set<std::string> flushed;
  std::set<std::string> spare;
  bool flushing = false;
  std::atomic<std::uint64_t> stagedBytes = 0;
  std::atomic<std::uint64_t> writtenBytes = 0;
};

}  // namespace fermata::detail
