// Stores checkpoints so that a kill, a power cut or a full disk always leaves a complete one.
//
// A `CheckpointStore` is a directory. A save fills a `Draft`, and commits it as a `Generation`.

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

/// Describes one committed checkpoint, which is a directory of files that never change. It is a
/// plain value that any thread may read. The store owns the files, and a later save may remove
/// them.
struct Generation {
  std::uint64_t id = 0;      ///< Starts at 1, and rises with each commit.
  std::uint64_t parent = 0;  ///< The id of the generation that the run continued from, or 0.
  Path directory = {};
  std::map<std::string, FileRecord> files = {};
  std::uint64_t replaces = 0;  ///< The id of the generation that this one replaced, or 0.
  FileSystem* fileSystem = &FileSystem::posix();  ///< The store's file system, which is borrowed.
  /// The names of the `StoreOptions::derivedFiles` that were found to be damaged.
  std::set<std::string> lost = {};

  /// Returns a file's path, for a library that opens the file itself. `path`, `read` and `readInto`
  /// throw `InputError` if there is no file of this name. The last two also throw what the file
  /// system throws.
  Path path(const std::string& name) const;
  std::string read(const std::string& name) const;
  /// Throws `InputError` unless the file has the size of `buffer`.
  void readInto(const std::string& name, std::span<std::byte> buffer) const;
};

class CheckpointStore;

/// A generation that is being written. One thread at a time may use it, and it must not outlive its
/// store. If it is destroyed before `commit`, it leaves nothing behind.
///
/// Each call that adds a file throws `std::invalid_argument` unless `name` is a plain file name
/// that is new to this draft and is not "manifest.yml". It throws `SaveError` if the file can't be
/// written, and it passes on what `produce` throws. After either of those two failures, the draft
/// can't be committed. The argument of `produce` is valid only until `produce` returns.
class Draft {
 public:
  /// Leaves `other` as if it were committed.
  Draft(Draft&& other) noexcept;
  Draft& operator=(Draft&&) = delete;
  ~Draft();

  /// Writes one file in any format, and computes its checksum at the same time.
  FileRecord write(const std::string& name, Bytes content);
  FileRecord write(const std::string& name, std::string_view content);
  FileRecord write(const std::string& name, const std::function<void(ByteSink&)>& produce);
  /// Writes one file through a stream, which can't seek. There is no need to check the stream's
  /// state, because this call throws if a write has failed.
  FileRecord writeStream(const std::string& name,
                         const std::function<void(std::ostream&)>& produce);
  /// Adds a file that a library writes by its path. `produce` must either throw, or leave one
  /// closed file at that path and no other file beside it. The file is read back for its checksum,
  /// so this is the slowest way to add a file.
  FileRecord writeFile(const std::string& name, const std::function<void(const Path&)>& produce);

  /// Takes an unchanged file from the generation that was last found or committed. Returns nothing
  /// if that generation has no such file, if the file has been modified, or if the file system has
  /// no hard links. The caller must then write the file.
  ///
  /// The two generations that are kept never share a file. So `commit` links the file from the
  /// generation that is about to be removed, or copies it if that one has no identical file.
  std::optional<FileRecord> reuse(const std::string& name);
  /// Declares that there has been no update since the generation that was last found or committed.
  /// If this draft reuses a file, it then replaces that generation, and nothing is copied. The
  /// scheduler calls this for you. A draft that reuses every file doesn't need the call.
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
  bool closed_ = false;  // The draft has been committed or moved from.
  bool failed_ = false;
};

struct StoreOptions {
  FileSystem* fileSystem = &FileSystem::posix();  ///< It must outlive the store.
  LogSink log = discardLog;
  /// How long to wait for another run, such as a predecessor that is still saving.
  std::chrono::milliseconds lockWait = std::chrono::minutes(2);
  /// The files that the host can write again from the others. A generation stays usable if one of
  /// them is damaged, and `Generation::lost` then names that file.
  std::set<std::string> derivedFiles = {};
  /// A read-only store takes no lock and changes nothing. A save throws `SaveError`.
  bool readOnly = false;
  /// By default, a relative path on the real file system is made absolute, so that it survives a
  /// `chdir`. This option keeps the path relative, so that the working directory may be renamed.
  bool keepRelative = false;
};

/// A directory of generations. After any failure or power cut, it holds a complete checkpoint:
/// either the old one or the new one. One thread at a time may use a store and its draft. A stop
/// interrupts waiting, verifying and pruning, but never a save. While a draft is open, `save`,
/// `begin` and `prune` throw `std::logic_error`.
///
/// The store removes only its own drafts, and the files that a generation's manifest lists. Other
/// files, folders and links in the directory stay, whatever their names. The child of a fork can't
/// save.
class CheckpointStore {
 public:
  static constexpr const char* kLockName = "lock";

  /// Creates `directory` and its parents if necessary, and locks it for as long as the store lives.
  /// The lock also keeps out other stores of this process. Throws `Stopped`, `SaveError` if the
  /// directory can't be written, or `std::runtime_error` if it stays locked. A new store also
  /// throws `SaveError` if its file system can't rename a folder.
  CheckpointStore(Path directory, StopToken stop, StoreOptions options = {});
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;

  /// Returns the newest generation whose files match their checksums, or nothing if there has never
  /// been a generation. The log names any newer ones that are damaged. Throws `InputError` if all
  /// are damaged or one has a later format, so a run never starts again unnoticed. It also throws
  /// `Stopped`, and what the file system throws.
  std::optional<Generation> latest();
  /// Call this instead of `latest` to continue from an older generation. The next commit then
  /// replaces the newer ones. Returns nothing if that generation is missing or damaged. Other
  /// failures are those of `latest`.
  std::optional<Generation> goBackTo(std::uint64_t id);

  /// Makes a whole save: lets `produce` fill a draft, commits it, and removes all but the last two
  /// generations. Throws `SaveError` or what `produce` throws, and the last checkpoint is then
  /// still valid.
  Generation save(const std::function<void(Draft&)>& produce);

  /// Starts a draft, for a host that takes the steps of `save` itself. The draft follows the
  /// generation that was last found or committed. Throws `SaveError`.
  Draft begin();
  /// Removes old generations and abandoned drafts. It keeps the generation that was last found or
  /// committed, or else the newest, and that generation's parent. A generation that was copied in,
  /// as from a backup, also stays. Unlinking is slow, so once `until` is stopped, the rest is left
  /// for the next call. Failures are only logged.
  void prune(const StopToken& until);

  /// Returns every generation that has a valid manifest, newest first. Their files are not
  /// verified. Throws `InputError` for a later format, or what the file system throws.
  std::vector<Generation> generations();

  /// Logs a warning if the disk, or the limit on a file's size, will make a save fail. Give it the
  /// size of one checkpoint, and that of its largest file. It can't see quotas.
  void warnOfLackOfSpace(std::uint64_t checkpointBytes, std::uint64_t largestFileBytes);

  bool isReadOnly() const { return options_.readOnly; }
  const Path& directory() const { return directory_; }
  FileSystem& fileSystem() const { return *options_.fileSystem; }

 private:
  friend class Draft;
  /// A generation, with the stamps that its files had when they were known to be intact.
  struct Verified : Generation {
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
  Verified current_;
  Verified previous_;  // The parent of `current_`, from which a reused file is linked.
  bool drafting_ = false;
};

/// The state of a store, as `inspectStore` finds it.
struct StoreReport {
  struct Entry {
    Path directory;
    std::string damage;  ///< It is empty if the files match their checksums.
    std::uint64_t id = 0;
    bool usable = false;  ///< A run can resume from it, since at most derived files are damaged.
  };

  bool inUse = false;
  std::vector<Entry> generations;  ///< The newest comes first.
  /// It is false if the lock can't be checked. `inUse` is then false too.
  bool lockIsKnown = true;
  std::string holder = {};  ///< See `FileSystem::lockHolder`.
};

/// Verifies every generation, and changes nothing. Any thread may call it, even while a run is
/// using the store. Throws `Stopped`, `InputError` for a later format, or what the file system
/// throws. `StoreOptions` explains `derivedFiles`.
StoreReport inspectStore(FileSystem& files, const Path& directory, const StopToken& stop,
                         const std::set<std::string>& derivedFiles = {});

// NOLINTEND(readability-redundant-member-init)
}  // namespace fermata
