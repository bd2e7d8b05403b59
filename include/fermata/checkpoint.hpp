#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/file_system.hpp"
#include "fermata/log.hpp"
#include "fermata/stop.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

struct FileRecord {
  std::uint64_t size = 0;
  std::string checksum = {};  ///< See `Checksum`.
};

/// Describes one committed checkpoint: a directory of files that never change. It is a plain value,
/// which any thread may read. The files are the store's, and a later save may drop them.
struct Generation {
  std::uint64_t id = 0;      ///< Rises with each commit, from 1.
  std::uint64_t parent = 0;  ///< The generation that the run came from, or 0.
  Path directory = {};
  std::map<std::string, FileRecord> files = {};
  std::uint64_t replaces = 0;                     ///< The generation whose place it took, or 0.
  FileSystem* fileSystem = &FileSystem::posix();  ///< The store's. Borrowed.
  /// Those of `StoreOptions::derivedFiles` that were found damaged.
  std::set<std::string> lost = {};

  /// For a library that opens the file itself. These three throw `InputError` if there is no file
  /// of this name, and the last two also what the file system throws.
  Path path(const std::string& name) const;
  std::string read(const std::string& name) const;
  /// Throws `InputError` unless the file has the size of `buffer`.
  void readInto(const std::string& name, std::span<std::byte> buffer) const;
};

class CheckpointStore;

/// A generation in the making, for one thread at a time. It must not outlive its store. If it is
/// destroyed before `commit`, it leaves nothing behind.
///
/// Each call that adds a file throws `std::invalid_argument` unless `name` is a plain file name,
/// new to this draft, and not "manifest.yml"; `SaveError` if it can't be written; or what `produce`
/// throws. After either of the last two, the draft can't be committed. What `produce` is given
/// lasts until it returns.
class Draft {
 public:
  /// Leaves `other` as if it were committed.
  Draft(Draft&& other) noexcept;
  Draft& operator=(Draft&&) = delete;
  ~Draft();

  /// Writes one file in any format, checksumming on the way.
  FileRecord write(const std::string& name, Bytes content);
  FileRecord write(const std::string& name, std::string_view content);
  FileRecord write(const std::string& name, const std::function<void(ByteSink&)>& produce);
  /// The stream can't seek. There is no need to check its state: a failure is thrown from here.
  FileRecord writeStream(const std::string& name,
                         const std::function<void(std::ostream&)>& produce);
  /// For a library that wants a path. `produce` must leave one closed file there, and none
  /// beside it, or throw. The file is read back for its checksum, so this is the slowest.
  FileRecord writeFile(const std::string& name, const std::function<void(const Path&)>& produce);

  /// For a file that hasn't changed: takes it from the generation last found or committed. Returns
  /// nothing if that has no such file, it has been written to, or there are no hard links: write it
  /// then.
  ///
  /// The two generations that are kept never share a file. So `commit` links it from the one that
  /// is about to be dropped, and copies it if that has none like it.
  std::optional<FileRecord> reuse(const std::string& name);
  /// Says that no update has come since that generation. If this one reuses a file, it then takes
  /// that one's place, and nothing is copied. The scheduler calls it for you, and a draft that
  /// reuses every file needs no call.
  void markNoUpdate() { noUpdate_ = true; }

  /// Syncs the files and makes this the newest generation, atomically. Throws `SaveError`. Any call
  /// after it throws `std::logic_error`.
  Generation commit();

 private:
  friend class CheckpointStore;
  Draft(CheckpointStore& store, Generation generation);
  void requireFree(const std::string& name) const;
  FileRecord writeUnsynced(const std::string& name, const std::function<void(ByteSink&)>& produce);
  FileRecord add(const std::string& name, const std::function<FileRecord()>& write);
  void syncAllBut(std::size_t newest);
  void requireNoStrayFile() const;
  void placeAfterLast();

  CheckpointStore& store_;
  Generation generation_;
  std::list<std::unique_ptr<WritableFile>> unsynced_;
  std::set<std::string> reused_;
  bool noUpdate_ = false;
  bool mayHaveStrayFiles_ = false;
  bool closed_ = false;  // Committed, or moved from.
  bool failed_ = false;
};

struct StoreOptions {
  FileSystem* fileSystem = &FileSystem::posix();  ///< Must outlive the store.
  LogSink log = discardLog;
  /// How long to wait for another run, such as a predecessor that is still saving.
  std::chrono::milliseconds lockWait = std::chrono::minutes(2);
  /// Files that the host can write again from the others. Damage to one of them doesn't rule out
  /// its generation: `Generation::lost` tells of it.
  std::set<std::string> derivedFiles = {};
  /// Takes no lock and changes nothing. A save throws `SaveError`.
  bool readOnly = false;
  /// On the real file system, a relative path is made absolute, so that it survives a `chdir`. This
  /// leaves it relative, so that the working directory may be renamed instead.
  bool keepRelative = false;
};

/// A directory of generations. Whatever fails, and whenever the power is cut, it holds a whole
/// checkpoint: the old or the new. One thread at a time may use a store and its draft. A stop ends
/// its waiting, verifying and tidying, and never a save. While a draft is open, `save`, `begin` and
/// `prune` throw `std::logic_error`.
///
/// It removes only its own drafts, and the files that a generation's manifest lists. Other files,
/// folders and links in the directory stay, whatever their names. The child of a fork can't save.
class CheckpointStore {
 public:
  static constexpr const char* kLockName = "lock";

  /// Creates `directory` and its parents if need be, and locks it for as long as the store lives,
  /// against other stores of this process too. Throws `Stopped`, `SaveError` if it can't be
  /// written, or `std::runtime_error` if it stays locked. A new store also throws `SaveError` if
  /// its file system can't rename a folder.
  CheckpointStore(Path directory, StopToken stop, StoreOptions options = {});
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;

  /// The newest generation whose files match their checksums, or nothing if there has never been
  /// one. Newer, damaged ones are named in the log. Throws `Stopped`, what the file system throws,
  /// or `InputError` if all are damaged or one has a later format: a run never starts again in
  /// silence.
  std::optional<Generation> latest();
  /// In place of `latest`: the run goes on from this generation, and its next commit displaces the
  /// newer ones. Nothing if that is missing or damaged. Otherwise it fails as `latest` does.
  std::optional<Generation> goBackTo(std::uint64_t id);

  /// A whole save: has `produce` fill a draft, commits it, and drops all but the last two
  /// generations. Throws `SaveError` or what `produce` throws; the last checkpoint then stands.
  Generation save(const std::function<void(Draft&)>& produce);

  /// For a host that takes those steps itself: starts the successor of the generation last found or
  /// committed. Throws `SaveError`.
  Draft begin();
  /// Keeps the generation last found or committed, or else the newest, and its parent, and drops
  /// older ones and any debris. One that was copied in, as from a backup, stays. Unlinking is slow,
  /// so `until` leaves the rest for the next call. Failures are only logged.
  void prune(const StopToken& until);

  /// Every generation that has a sound manifest, newest first. Their files are not verified. Throws
  /// `InputError` for a later format, or what the file system throws.
  std::vector<Generation> generations();

  /// Logs a warning if the disk, or the limit on a file's size, will make a save fail. Give it the
  /// size of one checkpoint, and that of its largest file. It can't see quotas.
  void warnOfLackOfSpace(std::uint64_t checkpointBytes, std::uint64_t largestFileBytes);

  bool isReadOnly() const { return options_.readOnly; }
  const Path& directory() const { return directory_; }
  FileSystem& fileSystem() const { return *options_.fileSystem; }

 private:
  friend class Draft;
  /// A generation, with the stamps that its files had when they were known to be sound.
  struct Sound : Generation {
    std::map<std::string, std::string> stamps;

    bool stillHas(const std::string& name) const;
  };

  void lock();
  void tryRenaming();
  void requireNoDraft() const;
  void requireLock() const;
  void makeCurrent(Generation generation);
  void findFilesToReuse();

  Path directory_;
  StopToken stop_;
  StoreOptions options_;
  std::unique_ptr<FileLock> lock_;
  Sound current_;
  Sound previous_;  // The parent of `current_`, from which a reused file is linked.
  bool drafting_ = false;
};

/// What an onlooker sees of a store.
struct StoreReport {
  struct Entry {
    Path directory;
    std::string damage;  ///< Empty if the files match their checksums.
    std::uint64_t id = 0;
    bool usable = false;  ///< A run can resume from it: any damage is to derived files alone.
  };

  bool inUse = false;
  std::vector<Entry> generations;  ///< Newest first.
  bool lockIsKnown = true;         ///< False where the lock can't be seen; `inUse` is false then.
  std::string holder = {};         ///< See `FileSystem::lockHolder`.
};

/// Verifies every generation, and changes nothing. Any thread may call it, even while a run is
/// using the store. Throws `Stopped`, `InputError` for a later format, or what the file system
/// throws. `derivedFiles` are as in `StoreOptions`.
StoreReport inspectStore(FileSystem& files, const Path& directory, const StopToken& stop,
                         const std::set<std::string>& derivedFiles = {});

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
