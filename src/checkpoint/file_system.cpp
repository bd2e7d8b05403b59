#include "fermata/file_system.hpp"

#include <algorithm>

#include "checkpoint/copy.hpp"

namespace fermata {
namespace {

/// Returns a free name beside `to`. It removes any file that an earlier attempt left there.
Path temporaryFor(FileSystem& files, const Path& to) {
  Path temporary = to.string() + kTemporaryEnding;
  files.remove(temporary);
  return temporary;
}

template <class Produce>
void produceIntoPlace(FileSystem& files, const Path& to, Produce produce) {
  const Path temporary = temporaryFor(files, to);
  try {
    const auto output = files.create(temporary);
    produce(*output);
    output->sync();
    files.rename(temporary, to);
  } catch (...) {
    files.remove(temporary);
    throw;
  }
}

}  // namespace

bool FileSystem::isLink(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_symlink(path, ignored);
}

std::optional<std::string> FileSystem::lockHolder(const Path& file) {
  if (!exists(file) || tryLock(file)) return std::nullopt;
  return "";
}

void detail::copyTo(ByteSink& sink, ReadableFile& file, const StopToken& stop) {
  std::vector<std::byte> buffer(std::clamp<std::uint64_t>(file.size(), 1, 1 << 20));
  std::uint64_t offset = 0;
  while (const std::size_t count = file.readAt(offset, buffer)) {
    stop.throwIfStopped();
    sink.append(Bytes(buffer).first(count));
    offset += count;
  }
}

std::string readFile(FileSystem& files, const Path& file) {
  return detail::retryingIoErrors({}, [&] {
    const auto input = files.open(file);
    std::string content(input->size(), '\0');
    content.resize(input->readAt(0, std::as_writable_bytes(std::span(content))));
    return content;
  });
}

void writeIntoPlace(FileSystem& files, std::string_view content, const Path& to) {
  produceIntoPlace(files, to, [&](ByteSink& sink) { sink.append(bytesOf(content)); });
}

void copyIntoPlace(FileSystem& files, const Path& from, const Path& to, const StopToken& stop) {
  produceIntoPlace(files, to,
                   [&](ByteSink& sink) { detail::copyTo(sink, *files.open(from), stop); });
}

void linkIntoPlace(FileSystem& files, const Path& syncedFile, const Path& to,
                   const StopToken& stop) {
  const Path temporary = temporaryFor(files, to);
  if (!files.link(syncedFile, temporary)) return copyIntoPlace(files, syncedFile, to, stop);
  files.rename(temporary, to);
  files.remove(temporary);  // Renaming one link over another of the same file does nothing.
}

Path directoryOf(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

}  // namespace fermata
