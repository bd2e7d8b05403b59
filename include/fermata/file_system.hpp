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

/// Takes a file's content, from first byte to last, on one thread at a time. It keeps no reference
/// to the bytes. `append` throws if they can't be written.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual void append(Bytes bytes) = 0;
};

class WritableFile : public ByteSink {
 public:
  /// A hint that nothing more is appended, so that the disk can get on with the rest.
  virtual void startSync() {}
  /// Makes the content durable. The name becomes so only when its directory is synced.
  virtual void sync() = 0;
};

class ReadableFile {
 public:
  virtual ~ReadableFile() = default;
  virtual std::uint64_t size() = 0;
  /// Returns the number of bytes read, which falls short only at the end of the file.
  virtual std::size_t readAt(std::uint64_t offset, std::span<std::byte> buffer) = 0;
};

/// Released when it is destroyed or its process dies. The child of a fork doesn't hold it.
class FileLock {
 public:
  virtual ~FileLock() = default;
  /// Whether it keeps nobody out any more: its file was removed, another process has taken it
  /// over, or this is the child of a fork.
  virtual bool isVoid() const { return false; }
};

/// Every call that checkpointing makes to the operating system, so that a test can fail any of them
/// or lose what wasn't synced. Failures, of open files too, throw `std::system_error`, naming the
/// path. Any thread may call the file system; an open file belongs to one thread at a time, and is
/// closed when it is destroyed.
class FileSystem {
 public:
  /// The real one. It lives as long as the process.
  static FileSystem& posix();

  virtual ~FileSystem() = default;

  /// Fails if the name is taken, so it never writes through a link.
  virtual std::unique_ptr<WritableFile> create(const Path& file) = 0;
  virtual std::unique_ptr<ReadableFile> open(const Path& file) = 0;
  /// Makes durable the content of a file that somebody else has written.
  virtual void syncFile(const Path& file) = 0;
  virtual bool exists(const Path& path) = 0;
  /// The names in a directory, in no particular order.
  virtual std::vector<std::string> list(const Path& directory) = 0;

  /// The parent must exist. Does nothing if the directory does.
  virtual void makeDirectory(const Path& directory) = 0;
  virtual void syncDirectory(const Path& directory) = 0;
  /// Replaces `to` atomically.
  virtual void rename(const Path& from, const Path& to) = 0;
  /// Makes a hard link, or returns false where there can be none.
  virtual bool link(const Path& from, const Path& to) = 0;
  /// Removes a file or an empty directory. Does nothing if there is none.
  virtual void remove(const Path& path) = 0;

  /// Locks `file`, which it creates if need be, or returns null if somebody else holds the lock.
  /// Where the file system has no locks, the error is `std::errc::no_lock_available`.
  virtual std::unique_ptr<FileLock> tryLock(const Path& file) = 0;

  /// Changes when the file is written to, if that can be told. It doesn't throw.
  virtual std::string stamp(const Path& /*file*/) { return {}; }
  /// The bytes that can still be written in `directory`, if that is known. It doesn't throw.
  virtual std::optional<std::uint64_t> freeSpace(const Path& /*directory*/) { return {}; }

  /// Whether `path` is a symbolic link. By default it asks the real file system. It doesn't throw.
  virtual bool isLink(const Path& path);
  /// Nothing if the lock on `file` is free. Otherwise who holds it, as in "process 7 on node3", or
  /// an empty text if that isn't known. It fails as `tryLock` does, which it calls by default. The
  /// real one keeps no run out, and needs no right to write.
  virtual std::optional<std::string> lockHolder(const Path& file);
  /// In place of `tryLock`, where there are no locks: makes the last process's claim void. Null if
  /// it can't.
  virtual std::unique_ptr<FileLock> claim(const Path& /*file*/) { return nullptr; }
};

// Any thread may call the functions below. They throw what the file system throws.

/// The whole of a small file. An I/O error may pass, so it tries three times.
std::string readFile(FileSystem& files, const Path& file);

/// What the name of a file ends in until it is in place.
inline constexpr const char* kTemporaryEnding = ".fermata-tmp";

/// These put a synced file in place of `to` with one rename, by way of `to` + `kTemporaryEnding`,
/// which a failure removes. The caller syncs the directory. `linkIntoPlace` copies where it can't
/// link. A copy throws `Stopped`.
void writeIntoPlace(FileSystem& files, std::string_view content, const Path& to);
void copyIntoPlace(FileSystem& files, const Path& from, const Path& to, const StopToken& stop = {});
void linkIntoPlace(FileSystem& files, const Path& syncedFile, const Path& to,
                   const StopToken& stop = {});

/// The directory that holds `path`: "." for a bare name.
Path directoryOf(const Path& path);

}  // namespace fermata
