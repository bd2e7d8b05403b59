#include "checkpoint/snapshot.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/address_space.hpp"
#include "base/number.hpp"
#include "checkpoint/chunks.hpp"
#include "checkpoint/lanes.hpp"
#include "fermata/resources.hpp"

namespace fermata::detail {
namespace {

using Part = FileContent::Part;

/// A stretch of memory that one part covers, or several that overlap.
struct Stretch {
  const std::byte* data;
  std::uint64_t size;
  DeviceMemory* device;
  std::vector<Part*> parts;
  std::shared_ptr<const std::byte> onDevice;
  std::uint64_t offsetOnHost = 0;
};

std::vector<Stretch> stretchesOf(std::vector<Part*> parts) {
  std::erase_if(parts,
                [](const Part* part) { return part->owner || part->compute || part->size == 0; });
  const auto number = [](const void* address) { return reinterpret_cast<std::uintptr_t>(address); };
  std::ranges::sort(parts, {}, [&](const Part* part) {
    return std::pair(number(part->device), number(part->data));
  });
  std::vector<Stretch> stretches;
  for (Part* part : parts) {
    if (stretches.empty() || stretches.back().device != part->device ||
        number(part->data) >= number(stretches.back().data) + stretches.back().size) {
      stretches.push_back({part->data, 0, part->device});
    }
    Stretch& last = stretches.back();
    last.size = std::max<std::uint64_t>(last.size, part->data - last.data + part->size);
    last.parts.push_back(part);
  }
  return stretches;
}

/// Stores that bypass the cache needn't read the destination first, and are nearly twice as fast.
/// `memcpy` uses them only for hundreds of megabytes at once. `to` must be aligned to 16 bytes.
void copyPastCache(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __SSE2__
  for (; size - done >= sizeof(__m128i); done += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, size - done);
}

/// Throws `Stopped`.
void copyToHost(const std::vector<Stretch>& stretches, std::byte* host, DeviceMemory* device,
                int lanes, const StopToken& stop) {
  struct Piece {
    const Stretch* stretch;
    std::uint64_t offset;
    std::size_t size;
  };
  std::vector<Piece> pieces;
  for (const Stretch& stretch : stretches) {
    for (std::uint64_t done = 0; done < stretch.size && !stretch.onDevice; done += kChunkBytes)
      pieces.push_back({&stretch, done, std::min(kChunkBytes, stretch.size - done)});
  }
  BufferPool buffers(kChunkBytes, device);
  forEachInLanes(pieces.size(), lanes, stop, [&](std::size_t index) {
    const auto [stretch, offset, size] = pieces[index];
    const std::byte* from = stretch->data + offset;
    BufferPool::Buffer buffer;
    if (stretch->device != nullptr) {
      buffer = buffers.take();
      stretch->device->download(from, {buffer.get(), size});
      from = buffer.get();
    }
    copyPastCache(host + stretch->offsetOnHost + offset, from, size);
  });
}

void pointAtCopy(const Stretch& stretch, const std::shared_ptr<std::byte>& host) {
  const std::byte* copy =
      stretch.onDevice ? stretch.onDevice.get() : host.get() + stretch.offsetOnHost;
  for (Part* part : stretch.parts) {
    part->data = copy + (part->data - stretch.data);
    part->owner = stretch.onDevice ? stretch.onDevice : host;
    if (!stretch.onDevice) part->device = nullptr;
  }
}

}  // namespace

std::shared_ptr<std::byte> SnapshotMemory::lease(std::uint64_t bytes) try {
  // The other half is for the run to grow into, or for the checkpoint if that is kept in memory.
  const bool fits = bytes <= freeMemory() / 2 / options_.ranksOnMachine;
  // A host may still hold a part of the last snapshot.
  if (!fits || bytes > size_ || memory_.use_count() > 1) memory_.reset();
  if (!fits || (!memory_ && !hasAddressSpace(2 * bytes))) return nullptr;
  if (!memory_) memory_ = mapMemory(size_ = bytes);
  // Pages that are marked as free still count against `ulimit -v`.
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
    return std::move(memory_);
  return {memory_.get(), [memory = memory_, size = size_](std::byte* start) {
            ::madvise(start, size, MADV_FREE);
          }};
} catch (const std::bad_alloc&) {
  return nullptr;
}

void SnapshotMemory::prepare(std::uint64_t bytes, const StopToken& until) {
  if (bytes == 0 || bytes > options_.snapshotBytes) return;
  bytes += bytes / 64;  // A snapshot also has some padding.
  const std::shared_ptr<std::byte> memory = lease(bytes);
  for (std::uint64_t done = 0; memory && done < bytes && !until.stopRequested();
       done += kChunkBytes) {
    std::memset(memory.get() + done, 0, std::min(kChunkBytes, bytes - done));
  }
}

bool SnapshotMemory::lackRoomFor(std::uint64_t bytes, const char* why) {
  if (!std::exchange(hasLogged_, true)) {
    options_.log(LogLevel::Info, "A snapshot of " +
                                     formatNumber(static_cast<double>(bytes) / 1e6, 1) + " MB " +
                                     why + ", so training waits for the save");
  }
  return false;
}

bool SnapshotMemory::take(const std::vector<Part*>& parts, const StopToken& stop) try {
  std::vector<Stretch> stretches = stretchesOf(parts);
  std::uint64_t total = 0;
  for (const Stretch& stretch : stretches) total += stretch.size;
  if (total == 0) return true;
  if (stop.stopRequested() || options_.snapshotBytes == 0) return false;
  if (total > options_.snapshotBytes) return lackRoomFor(total, "is above the limit that was set");

  DevicesInUse devices;
  std::uint64_t onHost = 0;
  for (Stretch& stretch : stretches) {
    devices.add(stretch.device);
    if (stretch.device != nullptr)
      stretch.onDevice = stretch.device->snapshot(stretch.data, stretch.size);
    if (stretch.onDevice) continue;
    // A large stretch starts on a page, so that direct I/O can write it without another copy.
    const std::uint64_t alignment = stretch.size >= kChunkBytes ? 4096 : 64;
    stretch.offsetOnHost = (onHost + alignment - 1) / alignment * alignment;
    onHost = stretch.offsetOnHost + stretch.size;
  }
  std::shared_ptr<std::byte> host;
  if (onHost > 0) {
    if (host = lease(onHost); !host)
      return lackRoomFor(total, "would take too much of the free memory");
    copyToHost(stretches, host.get(), devices.any(),
               lanesFor({options_.lanes, options_.ranksOnMachine}, /*inMemory=*/true), stop);
  }

  for (const Stretch& stretch : stretches) pointAtCopy(stretch, host);
  return true;
} catch (const Stopped&) {
  return false;
}

}  // namespace fermata::detail
