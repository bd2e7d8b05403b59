// Stores checkpoints so that a kill, a power cut or a full disk always leaves a complete one.
//
// A `CheckpointStore` is a directory. A save fills a `Draft`, and commits it as a `Generation`.

#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/file_content.hpp"
#include "fermata/file_system.hpp"
#include "fermata/log.hpp"
#include "fermata/peers.hpp"
#include "fermata/stop.hpp"

namespace fermata {
// NOLINTBEGIN(readability-redundant-member-init): or g++ warns hosts that omit a field.

namespace detail {
struct DraftState;
class LoadRecord;
class SnapshotMemory;
}  // namespace detail

struct FileRecord {
  std::uint64_t size = 0;
  /// See `Checksum`. A large file that was staged, or lies in a folder, has a checksum of its
  /// chunks instead, which starts with "2M:".
  std::string checksum = {};
  int rank = 0;  ///< The rank that wrote the file.
};

/// Places a generation in the history of its run, across machines, since its id is only local. It
/// is empty until the run has had a `Mirror`.
struct Origin {
  std::string run = {};  ///< A random id.
  /// The start that has committed it, and its id there, as in "00000006-9f3a1c2e/00000017". A later
  /// position sorts later.
  std::string position = {};
  std::string floor = {};  ///< The position at which the run last went back, if it has.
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
  /// The folders that `Draft::writeFolder` added, and those within them. The name of a file in a
  /// folder is its path from `directory`, such as "optimizer/state.bin".
  std::set<std::string> folders = {};
  std::uint64_t restores = 0;  ///< The id of the generation that `rollBack` copied, or 0.
  bool keptForGood = false;
  int keepLast = 2;  ///< The `StoreOptions::keepLast` that it was saved with.
  int lanes = 0;     ///< The `StoreOptions::lanes` that it is read with.
  std::shared_ptr<detail::LoadRecord> load = {};  ///< It is set only within `resume`.
  Origin origin = {};

  /// Returns the path of a file or folder, for a library that opens it itself. `path`, `read` and
  /// `readInto` throw `InputError` if there is nothing of this name, and what the file system
  /// throws.
  Path path(const std::string& name) const;
  std::string read(const std::string& name) const;
  /// Reads in lanes. Throws `InputError` unless the file has the size of `buffer`.
  void readInto(const std::string& name, std::span<std::byte> buffer) const;
  /// Reads ranges of a file, in one pass. Throws `InputError` unless they lie within the file.
  void readRanges(const std::string& name, const std::vector<ReadTarget>& targets) const;
};

/// Identifies a draft to the ranks that add their shards to it.
struct DraftTicket {
  std::uint64_t id = 0;
  /// A random number below 2³¹, so that a shard of an earlier attempt is never taken for this
  /// one's.
  std::uint32_t attempt = 0;
};

class CheckpointStore;
class Mirror;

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
  /// Adds a folder that a library fills, with any files and folders in it, but no symbolic link.
  /// `produce` gets the path of an empty folder. The files are read back, in lanes.
  void writeFolder(const std::string& name, const std::function<void(const Path&)>& produce);

  /// Takes an unchanged file from the generation that was last found or committed. Returns nothing
  /// if that generation has no such file, if the file has been modified, if the file system has no
  /// hard links, or if this is the draft of a rank other than 0. The caller must then write the
  /// file.
  ///
  /// The last two generations never share a file. So `commit` links the file from the generation
  /// before them, or copies it if that one has no identical file.
  std::optional<FileRecord> reuse(const std::string& name);
  /// Copies a file of `other`, with its checksum. Throws `SaveError` if it doesn't match that, or
  /// `Stopped`.
  void copy(const Generation& other, const std::string& name, const StopToken& stop = {});
  /// Declares that there has been no update since the generation that was last found or committed.
  /// If this draft reuses a file, it then replaces that generation, and nothing is copied. The
  /// scheduler calls this for you. A draft that reuses every file doesn't need the call.
  void markNoUpdate();
  /// Exempts the generation from pruning, and so any generation that replaces it.
  void keepForGood();

  /// Adds a file that is written later, in lanes. This is the quickest way to save large memory,
  /// and the only one that lets training go on meanwhile. Borrowed memory must stay valid and
  /// unchanged until `snapshot` or `flush` has returned true, or the draft is committed or
  /// destroyed.
  void stage(const std::string& name, FileContent content);
  /// Makes `flush` call `step` once the files that are staged so far have been written. The step
  /// may add files, but not stage them. It may overlap training, so it must own what it reads.
  void then(std::function<void(Draft&)> step);
  /// Returns a file that is still to be written. After a snapshot, it refers to the copy.
  const FileContent& staged(const std::string& name) const;
  /// Returns the record of a file that has been written. This and `staged` throw
  /// `std::out_of_range` if there is no such file.
  const FileRecord& record(const std::string& name) const;

  /// Copies the staged memory, and returns whether the original may now change. The copy goes to
  /// its device's own memory if there is room, and else to the host's. Returns false if neither has
  /// room, or once the store's token is stopped. Throws what a `DeviceMemory` throws.
  bool snapshot();
  /// Writes and syncs the staged files, and runs the steps. Returns false if `until` has
  /// interrupted it, and only `restart` can then make use of the draft. It fails as `write` does.
  bool flush(const StopToken& until = {});
  /// Returns the share of the staged bytes that is written, from 0 to 1. Any thread may call it.
  double shareWritten() const;
  /// Empties the draft, so that it can take a newer state. Staged files keep their disk space for
  /// the next files of their names, which is much quicker than removing them. Throws `SaveError`.
  void restart();

  /// Returns the ticket with which other ranks `join` this draft. `restart` makes it void.
  DraftTicket ticket();
  /// On a rank that has joined, this takes the place of `commit`. It flushes and syncs the rank's
  /// files, and leaves their records for the leader. The draft can then only be restarted.
  void submit();
  /// Adds the shards of ranks 1 to `ranks` − 1 to the leader's draft. Call it when all those ranks
  /// have submitted. Throws `SaveError` if a shard is missing.
  void gather(int ranks);

  /// Flushes, syncs the files and makes this the newest generation, atomically. Throws `SaveError`.
  /// Any call after it throws `std::logic_error`.
  Generation commit();

 private:
  friend class CheckpointStore;
  Draft(CheckpointStore& store, Generation generation, int rank, std::uint32_t attempt);
  detail::DraftState& open() const;
  void add(const std::string& name, const std::function<void()>& write);
  void finishFiles();
  void placeAfterLast();

  CheckpointStore& store_;
  std::unique_ptr<detail::DraftState> state_;  // It is null after a move.
};

struct StoreOptions {
  FileSystem* fileSystem = &FileSystem::posix();  ///< It must outlive the store.
  LogSink log = discardLog;
  /// How long to wait for another run, such as a predecessor that is still saving.
  std::chrono::milliseconds lockWait = std::chrono::minutes(2);
  /// The files that the host can write again from the others. A generation stays usable if one of
  /// them is damaged, and `Generation::lost` then names that file.
  std::set<std::string> derivedFiles = {};
  /// A read-only store takes no lock, and may be used while another process saves. A save throws
  /// `SaveError`.
  bool readOnly = false;
  /// By default, a relative path on the real file system is made absolute, so that it survives a
  /// `chdir`. This option keeps the path relative, so that the working directory may be renamed.
  bool keepRelative = false;
  /// How many generations `prune` keeps, beside those that are kept for good. It is at least 2.
  int keepLast = 2;
  /// How many threads write or read in lanes, from 1 to 64. Each has at most 4 MiB of buffers. With
  /// 0, there is one for each CPU, up to 16, and a disk gets at least 8.
  int lanes = 0;
  /// The most memory that a snapshot may take, on the host and on a device together. 0 turns
  /// snapshots off. Whatever this says, a snapshot takes at most half of the host's free memory.
  std::uint64_t snapshotBytes = UINT64_MAX;
  /// How many processes of this machine save at the same moment. They share that half, and the
  /// CPUs.
  int ranksOnMachine = 1;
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
  /// throws `SaveError` if its file system can't rename a folder. An option that is out of range
  /// throws `std::invalid_argument`.
  CheckpointStore(Path directory, StopToken stop, StoreOptions options = {});
  CheckpointStore(const CheckpointStore&) = delete;
  CheckpointStore& operator=(const CheckpointStore&) = delete;
  ~CheckpointStore();

  /// Returns the newest generation whose files match their checksums, or nothing if there has never
  /// been a generation. The log names any newer ones that are damaged. Throws `InputError` if all
  /// are damaged or one has a later format, so a run never starts again unnoticed. It also throws
  /// `Stopped`, and what the file system throws.
  std::optional<Generation> latest();
  /// Works like `latest`, but verifies the files while `load` reads them, so that each byte is read
  /// once. `path` verifies a file first, and files that `load` doesn't read are verified after it.
  /// If the generation is damaged, `load` is called again with an older one, so it must overwrite
  /// all of the state. What `load` throws is passed on only if the generation is intact.
  ///
  /// With several `ranks`, all of them call this, and get the same generation. Each verifies what
  /// it reads, and its share of the rest. If one fails, the others throw `PeerFailed`.
  std::optional<Generation> resume(const std::function<void(const Generation&)>& load,
                                   const Ranks& ranks = {});
  /// Call this instead of `latest` to continue from an older generation. The next commit then
  /// replaces the newer ones. Returns nothing if that generation is missing or damaged. Other
  /// failures are those of `latest`.
  std::optional<Generation> goBackTo(std::uint64_t id);
  /// Commits a copy of an older generation as the newest, so that every later start continues from
  /// there. It removes nothing. Throws `InputError` if that generation is missing or damaged,
  /// `Stopped`, `SaveError`, or what `beforeCommit` throws.
  Generation rollBack(std::uint64_t id, const std::function<void()>& beforeCommit = {});

  /// Makes a whole save: lets `produce` fill a draft, commits it, and prunes the older
  /// generations. Throws `SaveError` or what `produce` throws, and the last checkpoint is then
  /// still valid.
  Generation save(const std::function<void(Draft&)>& produce);

  /// Starts a draft, for a host that takes the steps of `save` itself. The draft follows the
  /// generation that was last found or committed. Throws `SaveError`.
  Draft begin();
  /// Starts the shard of a rank other than 0 in the leader's draft. It needs no lock, so the store
  /// may be read-only. File names must differ between ranks. If this rank has an `earlier` shard in
  /// the same draft, pass it on, and it is restarted. Throws `SaveError`.
  Draft join(DraftTicket ticket, int rank, std::optional<Draft> earlier = {});
  /// Gets the host's memory ready for a snapshot of this size, if there is room. The first snapshot
  /// is otherwise several times slower than later ones. It ends early once `until` is stopped. One
  /// other thread may call it, as long as no draft takes a snapshot meanwhile.
  void prepareSnapshot(std::uint64_t bytes, const StopToken& until);
  /// Removes old generations and abandoned drafts. It keeps the generation that was last found or
  /// committed, or else the newest, and its ancestors up to `keepLast` in all. A generation that is
  /// kept for good, or was copied in, as from a backup, also stays. Unlinking is slow, so once
  /// `until` is stopped, the rest is left for the next call. Failures are only logged.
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
  /// Returns the mirror to which this store's generations go, or null.
  Mirror* mirror() const { return mirror_; }

 private:
  friend class Draft;
  friend class Mirror;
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
  Generation emptyDraft(std::uint64_t id) const;
  void noteGoingBack();
  Origin originOfCommit(std::uint64_t id) const;

  Path directory_;
  StopToken stop_;
  StoreOptions options_;
  std::unique_ptr<FileLock> lock_;
  Verified current_;
  Verified previous_;  // The parent of `current_`, from which a reused file is linked.
  bool drafting_ = false;
  std::unique_ptr<detail::SnapshotMemory> snapshots_;
  Mirror* mirror_ = nullptr;
  std::uint64_t leastId_ = 1;  // A mirror raises it above ids that this store has never seen.
  Origin origin_;              // The next commit has this run, start and floor.
  bool goesBack_ = false;
};

/// Reads the newest generation in `directory` into the page cache, if there is room, so that a load
/// then needs no disk. Call it on a thread of its own during a slow start, such as a GPU's. It
/// takes no lock, ignores every failure, and ends once `until` is stopped.
void warmPageCache(const Path& directory, const StopToken& until) noexcept;

/// The state of a store, as `inspectStore` finds it.
struct StoreReport {
  struct Entry {
    Path directory;
    std::string damage;  ///< It is empty if the files match their checksums.
    std::uint64_t id = 0;
    bool usable = false;  ///< A run can resume from it, since at most derived files are damaged.
    bool keptForGood = false;
    std::uint64_t restores = 0;  ///< See `Generation::restores`.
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
