#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/log.hpp"
#include "fermata/stop.hpp"

namespace fermata {

struct FileRecord {
  std::uint64_t size = 0;
  std::string checksum;  ///< See `Checksum`.
};

/// One committed checkpoint: a directory of files that never change.
struct Generation {
  std::uint64_t id = 0;      ///< Rises with each commit, from 1.
  std::uint64_t parent = 0;  ///< The generation that the run came from, or 0.
  Path directory;
  std::map<std::string, FileRecord> files;
  std::uint64_t replaces = 0;  ///< The generation whose files it reuses, or 0.
};

class CheckpointStore;

/// A generation in the making. It must not outlive its store. If it is destroyed before `commit`,
/// it leaves nothing behind. Failures to write throw `SaveError`.
class Draft {
 public:
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// Writes one file in any format, checksumming on the way; `commit` syncs it. Throws
  /// `std::invalid_argument` unless `name` is a plain file name, new to this draft, and not
  /// "manifest.yml".
  FileRecord write(const std::string& name, const std::function<void(ByteSink&)>& produce);
  FileRecord write(const std::string& name, std::string_view content);

  /// Takes a file, by hard link, from the generation last found or committed. Returns nothing if
  /// that has no such file, it has been written to, or there are no links: write it then. The new
  /// generation takes that one's place, and its parent, so that the two that are kept never share a
  /// file.
  std::optional<FileRecord> reuse(const std::string& name);

  /// Where the files lie until `commit`.
  const Path& directory() const { return generation_.directory; }

  /// Makes this the newest generation, atomically and durably. Call it once.
  Generation commit();

 private:
  friend class CheckpointStore;
  Draft(CheckpointStore& store, Generation generation);
  void requireFree(const std::string& name) const;
  FileRecord writeUnsynced(const std::string& name, const std::function<void(ByteSink&)>& produce);
  void syncAllBut(std::size_t newest);

  CheckpointStore& store_;
  Generation generation_;
  std::deque<std::unique_ptr<WritableFile>> unsynced_;
  bool committed_ = false;
};

struct StoreOptions {
  FileSystem* fileSystem = &FileSystem::posix();  ///< Must outlive the store.
  LogSink log = discardLog;
  /// How long to wait for another process, such as a predecessor that is still saving.
  std::chrono::milliseconds lockWait = std::chrono::minutes(2);
};

/// A directory of generations. Whatever fails, and whenever the power is cut, it holds a whole
/// checkpoint: the old or the new. One thread at a time may use a store and its draft.
class CheckpointStore {
 public:
  /// Creates `directory` if need be, and locks it for as long as the store lives. Throws `Stopped`,
  /// `SaveError` if it can't be written, or `std::runtime_error` if it stays locked.
  CheckpointStore(Path directory, const StopToken& stop, StoreOptions options = {});

  /// The newest generation whose files match their checksums, or nothing if there has never been
  /// one. Newer, damaged ones are named in the log. Throws `Stopped`, or `InputError` if all are
  /// damaged or one has a later format: a run never starts again in silence.
  std::optional<Generation> latest(const StopToken& stop);

  /// Every generation that has a sound manifest, newest first. Their files are not verified.
  std::vector<Generation> generations();

  /// Starts the successor of the generation last found or committed. One draft at a time.
  Draft begin();

  /// Keeps the generation last found or committed, or else the newest, and its parent, and drops
  /// older ones and any debris. Unlinking is slow, so a stop leaves the rest for the next call.
  /// Failures are only logged. No draft may be open.
  void prune(const StopToken& stop);

  const Path& directory() const { return directory_; }
  FileSystem& fileSystem() const { return *options_.fileSystem; }

 private:
  friend class Draft;
  void lock(const StopToken& stop);
  void makeCurrent(Generation generation);

  Path directory_;
  StoreOptions options_;
  std::unique_ptr<FileLock> lock_;
  Generation current_;
  std::map<std::string, std::string> stamps_;  // Of its files, when they were known to be sound.
};

/// What an onlooker sees of a store.
struct StoreReport {
  struct Entry {
    Path directory;
    std::string damage;  ///< Empty if the files match their checksums.
  };

  bool inUse = false;              ///< False too where the lock can't be tried.
  std::vector<Entry> generations;  ///< Newest first.
};

/// Verifies every generation, and changes nothing. A run may be using the store meanwhile. Throws
/// `Stopped`, `InputError` for a later format, or what the file system throws.
StoreReport inspectStore(FileSystem& files, const Path& directory, const StopToken& stop);

}  // namespace fermata
