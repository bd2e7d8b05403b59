// Declares the file system that checkpoints are written through, and helpers that replace a file
// atomically. A host or a test can supply its own `FileSystem`.

#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fermata/stop.hpp"

namespace fermata {

using Path = std::filesystem::path;
using Bytes = std::span<const std::byte>;

inline Bytes bytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

/// Receives a file's content in order, on one thread at a time. It keeps no reference to the bytes.
/// `append` throws if they can't be written.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual void append(Bytes bytes) = 0;
};

class WritableFile : public ByteSink {
 public:
  /// Hints that nothing more will be appended, so that the disk can start to write the rest.
  virtual void startSync() {}
  /// Makes the content durable. The file's name is durable only once its directory is synced.
  virtual void sync() = 0;
};

class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  virtual std::uint64_t size() = 0;
  /// Returns the number of bytes read. That is less than asked for only at the end of the file.
  virtual std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) = 0;
};

/// A file that several threads, called lanes, write or read at once, each at its own offsets. Any
/// thread may call any method.
class ParallelFile {
 public:
  virtual ~ParallelFile() = default;
  virtual std::uint64_t size() = 0;
  /// A transfer is quickest if its address, offset and size are multiples of this.
  virtual std::size_t alignment() const { return 1; }
  /// Whether a transfer is only a copy in memory, so that more lanes than CPUs would be of no use.
  virtual bool isInMemory() const { return false; }
  /// Works like `ReadableFile::readAt`.
  virtual std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) = 0;
  virtual void writeAt(std::uint64_t offset, Bytes bytes) = 0;
  virtual void sync() = 0;
};

/// A lock that is released when it is destroyed or its process dies. The child of a fork doesn't
/// hold it.
class FileLock {
 public:
  virtual ~FileLock() = default;
  /// Whether the lock has stopped protecting anything. That happens if its file was removed, if
  /// another process has taken it over, or in the child of a fork.
  virtual bool isVoid() const { return false; }
};

/// Has every call that checkpointing makes to the operating system, so that a test can fail any
/// call or lose data that wasn't synced. A failure, here or in an open file, throws a
/// `std::system_error` that names the path. Any thread may call the file system. An open file
/// is closed when it is destroyed. Unless it is a `ParallelFile`, it belongs to one thread at a
/// time.
class FileSystem {
 public:
  /// Returns the real file system, which lives as long as the process.
  static FileSystem& posix();

  virtual ~FileSystem() = default;

  /// Fails if the name is taken, so it never writes through a link.
  virtual std::unique_ptr<WritableFile> create(const Path& file) = 0;
  virtual std::unique_ptr<ReadableFile> open(const Path& file) = 0;
  /// Makes the content of a file durable, after other code has written it.
  virtual void syncFile(const Path& file) = 0;
  virtual bool exists(const Path& path) = 0;
  /// Returns the names in a directory, in no particular order.
  virtual std::vector<std::string> list(const Path& directory) = 0;

  /// The parent must exist. Does nothing if the directory exists already.
  virtual void makeDirectory(const Path& directory) = 0;
  virtual void syncDirectory(const Path& directory) = 0;
  /// Replaces `to` atomically.
  virtual void rename(const Path& from, const Path& to) = 0;
  /// Makes a hard link, or returns false if the file system can't make one there.
  virtual bool link(const Path& from, const Path& to) = 0;
  /// Removes a file or an empty directory. Does nothing if there is none.
  virtual void remove(const Path& path) = 0;

  /// Locks `file`, and creates it if necessary. Returns null if somebody else holds the lock. If
  /// the file system has no locks, the error is `std::errc::no_lock_available`.
  virtual std::unique_ptr<FileLock> tryLock(const Path& file) = 0;

  /// Returns a text that changes whenever the file is modified, if the file system can detect that.
  /// It doesn't throw.
  virtual std::string stamp(const Path& /*file*/) { return {}; }
  /// Returns how many bytes can still be written in `directory`, if that is known. It doesn't
  /// throw.
  virtual std::optional<std::uint64_t> freeSpace(const Path& /*directory*/) { return {}; }

  /// Whether `path` is a symbolic link. By default it asks the real file system. It doesn't throw.
  virtual bool isLink(const Path& path);
  /// Returns who holds the lock on `file`, as in "process 7 on node3", or an empty text if the
  /// holder is unknown. Returns nothing if the lock is free. It fails as `tryLock` does, and by
  /// default it calls `tryLock`. On the real file system, it never blocks another run and needs no
  /// permission to write.
  virtual std::optional<std::string> lockHolder(const Path& file);
  /// Replaces `tryLock` on a file system without locks. It makes the previous process's claim void.
  /// Returns null if it can't do that.
  virtual std::unique_ptr<FileLock> claim(const Path& /*file*/) { return nullptr; }

  /// Says whether `createParallel` makes a new file, as `create` does, or writes over an old one.
  enum class Creation { New, Overwrite };
  /// These two return null unless the file system has parallel files. Without them, one thread
  /// writes and reads each file in order. The caller writes every byte of the `size`.
  virtual std::unique_ptr<ParallelFile> createParallel(const Path& /*file*/, std::uint64_t /*size*/,
                                                       Creation /*creation*/) {
    return nullptr;
  }
  virtual std::unique_ptr<ParallelFile> openParallel(const Path& /*file*/) { return nullptr; }
  /// Whether the two paths are known to be hard links to one file. It doesn't throw.
  virtual bool isSameFile(const Path& /*one*/, const Path& /*other*/) { return false; }
};

// Any thread may call the functions below. They throw what the file system throws.

/// Returns the whole content of a small file. An I/O error may be temporary, so it tries three
/// times.
std::string readFile(FileSystem& files, const Path& file);

/// A file's name has this ending until the file is renamed into place.
inline constexpr const char* kTemporaryEnding = ".fermata-tmp";

/// These functions replace `to` with a synced file, by one rename from `to` + `kTemporaryEnding`. A
/// failure removes the temporary file. The caller must sync the directory. `linkIntoPlace` copies
/// the file if it can't link it. Copying throws `Stopped` after a stop.
void writeIntoPlace(FileSystem& files, std::string_view content, const Path& to);
void copyIntoPlace(FileSystem& files, const Path& from, const Path& to, const StopToken& stop = {});
void linkIntoPlace(FileSystem& files, const Path& syncedFile, const Path& to,
                   const StopToken& stop = {});

/// Returns the directory that holds `path`, which is "." for a bare name.
Path directoryOf(const Path& path);

}  // namespace fermata
