#include "checkpoint/lane_reader.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "checkpoint/copy.hpp"
#include "checkpoint/lanes.hpp"
#include "fermata/checksum.hpp"

namespace fermata::detail {
namespace {

/// The part of a target that lies in one chunk.
struct Delivery {
  std::size_t inChunk;
  std::span<std::byte> memory;
  DeviceMemory* device;
};

std::vector<std::vector<Delivery>> deliveriesByChunk(const std::vector<ReadTarget>& targets,
                                                     std::uint64_t fileSize) {
  std::vector<std::vector<Delivery>> chunks(chunksIn(fileSize));
  for (const ReadTarget& target : targets) {
    const std::uint64_t end = std::min(target.offset + target.memory.size(), fileSize);
    for (std::uint64_t at = target.offset; at < end;) {
      const std::size_t inChunk = at % kChunkBytes;
      const std::size_t size = std::min(kChunkBytes - inChunk, end - at);
      chunks[at / kChunkBytes].push_back(
          {inChunk, target.memory.subspan(at - target.offset, size), target.device});
      at += size;
    }
  }
  return chunks;
}

void deliver(const std::vector<Delivery>& deliveries, const std::byte* chunk) {
  for (const auto& [inChunk, memory, device] : deliveries) {
    if (device != nullptr) {
      device->upload({chunk + inChunk, memory.size()}, memory.data());
    } else {
      std::memcpy(memory.data(), chunk + inChunk, memory.size());
    }
  }
}

/// Returns the memory that a chunk can be read straight into, or null.
std::byte* placeOfWhole(const std::vector<Delivery>& deliveries, std::size_t length,
                        std::size_t alignment) {
  if (deliveries.size() != 1) return nullptr;
  const auto& [inChunk, memory, device] = deliveries.front();
  const bool fits =
      memory.size() == length && device == nullptr && isAligned(memory.data(), alignment);
  return fits ? memory.data() : nullptr;
}

std::uint64_t readAndHash(Bytes chunk, const Fill& fill, std::size_t alignment) {
  // A read from the page cache is only a copy, so small reads cost little.
  if (alignment == 1) return hashOfChunk(chunk, fill);
  fill(0, chunk.size());
  return hashOfChunk(chunk);
}

template <class File>
FileRecord readChunks(File& file, const ReadPlan& plan, int lanes, std::size_t alignment,
                      const StopToken& stop) {
  const std::uint64_t size = file.size();
  const std::vector<std::vector<Delivery>> chunks = deliveriesByChunk(plan.targets, size);
  DevicesInUse devices;
  for (const ReadTarget& target : plan.targets) devices.add(target.device);
  BufferPool buffers(std::clamp<std::uint64_t>(size, 1, kChunkBytes), devices.any());
  std::vector<std::uint64_t> hashes(chunks.size());
  Checksum plain;
  std::atomic<std::uint64_t> missing = 0;  // The file may shrink while it is being read.

  const bool inOrder = plan.checksum == ChecksumKind::Plain || plan.copy != nullptr;
  forEachInLanes(chunks.size(), inOrder ? 1 : lanes, stop, [&](std::size_t index) {
    const std::vector<Delivery>& deliveries = chunks[index];
    if (deliveries.empty() && plan.checksum == ChecksumKind::None && !inOrder) return;
    const std::size_t length = std::min(kChunkBytes, size - index * kChunkBytes);
    std::byte* const place = placeOfWhole(deliveries, length, alignment);
    const BufferPool::Buffer buffer = place != nullptr ? BufferPool::Buffer() : buffers.take();
    const std::span chunk(place != nullptr ? place : buffer.get(), length);
    const auto fill = [&](std::size_t offset, std::size_t count) {
      missing += count - file.readAt(index * kChunkBytes + offset, chunk.subspan(offset, count));
    };
    if (plan.checksum == ChecksumKind::Chunks) {
      hashes[index] = readAndHash(chunk, fill, alignment);
    } else {
      fill(0, length);
    }
    if (plan.checksum == ChecksumKind::Plain) plain.append(chunk);
    if (plan.copy != nullptr) plan.copy->append(chunk);
    if (place == nullptr) deliver(deliveries, chunk.data());
  });
  if (plan.checksum == ChecksumKind::None || missing > 0) return {size - missing};
  return {size, plan.checksum == ChecksumKind::Plain ? plain.hex() : checksumOfChunks(hashes)};
}

}  // namespace

FileRecord readInLanes(FileSystem& files, const Path& file, const ReadPlan& plan,
                       const StopToken& stop) {
  const auto read = [&] {
    // One lane relies on the kernel's read-ahead, which direct I/O doesn't have.
    const bool parallel = plan.checksum != ChecksumKind::Plain && plan.copy == nullptr;
    if (const auto input = parallel ? files.openParallel(file) : nullptr) {
      const int lanes = lanesFor({plan.lanes}, input->isInMemory());
      return readChunks(*input, plan, lanes, input->alignment(), stop);
    }
    return readChunks(*files.open(file), plan, 1, 1, stop);
  };
  return plan.copy != nullptr ? read() : retryingIoErrors(stop, read);
}

}  // namespace fermata::detail
