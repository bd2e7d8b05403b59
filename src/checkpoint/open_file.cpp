#include "checkpoint/open_file.hpp"

#include <sys/stat.h>

namespace fermata::detail {

std::uint64_t OpenFile::size() const {
  struct stat status {};
  if (::fstat(get(), &status) != 0) fail("inspect", path_);
  return static_cast<std::uint64_t>(status.st_size);
}

std::size_t OpenFile::readAt(std::uint64_t offset, std::span<std::byte> buffer) const {
  std::size_t done = 0;
  while (done < buffer.size()) {
    const ssize_t count = retryInterrupted([&] {
      return ::pread(get(), &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done));
    });
    if (count < 0) fail("read", path_);
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

void OpenFile::writeBackAndDrop(std::uint64_t start, std::size_t size) const {
  const auto offset = static_cast<off_t>(start);
  const auto length = static_cast<off_t>(size);
  // This wait consumes any write error, so `sync` would not see it later.
  const int flags =
      SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  if (retryInterrupted([&] { return ::sync_file_range(get(), offset, length, flags); }) != 0) {
    if (errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL || errno == EPERM) return;
    fail("write", path_);
  }
  ::posix_fadvise(get(), offset, length, POSIX_FADV_DONTNEED);
}

}  // namespace fermata::detail
