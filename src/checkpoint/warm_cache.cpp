// Reads a checkpoint into the page cache, while the host is busy starting something else.
#include "checkpoint/chunks.hpp"
#include "checkpoint/lanes.hpp"
#include "fermata/checkpoint.hpp"
#include "fermata/resources.hpp"

namespace fermata {

void warmPageCache(const Path& directory, const StopToken& until) noexcept try {
  const std::vector<Generation> all =
      CheckpointStore(directory, until, {.readOnly = true}).generations();
  if (all.empty()) return;
  // A lane reads a stretch this long in order, so that the kernel reads ahead.
  constexpr std::uint64_t kStretchBytes = 16 * detail::kChunkBytes;
  std::vector<std::pair<Path, std::uint64_t>> stretches;
  std::uint64_t bytes = 0;
  for (const auto& [name, file] : all.front().files) {
    bytes += file.size;
    for (std::uint64_t offset = 0; offset < file.size; offset += kStretchBytes)
      stretches.emplace_back(all.front().path(name), offset);
  }
  if (bytes > freeMemory() / 2) return;  // The end would push the start out again.

  detail::BufferPool buffers(detail::kChunkBytes, nullptr);
  detail::forEachInLanes(stretches.size(), detail::lanesFor({}), until, [&](std::size_t index) {
    const auto& [path, start] = stretches[index];
    const auto file = FileSystem::posix().open(path);
    const detail::BufferPool::Buffer buffer = buffers.take();
    for (std::uint64_t done = 0; done < kStretchBytes; done += detail::kChunkBytes) {
      until.throwIfStopped();
      if (file->readAt(start + done, {buffer.get(), detail::kChunkBytes}) == 0) return;
    }
  });
} catch (const std::exception&) {
  // The load itself reports whatever is wrong.
}

}  // namespace fermata
