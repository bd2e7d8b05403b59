// Provides what the parallel writer, the reader and a snapshot share: threads, called lanes, and
// their buffers.

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "fermata/file_content.hpp"

namespace fermata::detail {

/// The two options of these names in `StoreOptions`.
struct LaneOptions {
  int lanes = 0;
  int ranksOnMachine = 1;
};

/// Returns a number of threads. Work `inMemory` waits for no disk.
int lanesFor(const LaneOptions& options, bool inMemory = false);

/// Calls `turn` again and again on up to `lanes` threads, of which the caller's is one, each until
/// it returns false. An exception ends all lanes, and is thrown here. The lanes are plain threads,
/// because they block. If the system denies a thread, the others do its work.
void runLanes(std::size_t lanes, const std::function<bool()>& turn);
/// Calls `work` once for each index, in rising order. Throws `Stopped`.
void forEachInLanes(std::size_t count, int lanes, const StopToken& stop,
                    const std::function<void(std::size_t)>& work);

/// Maps zeroed memory, in huge pages if it is large. The child of a fork doesn't share it. Throws
/// `std::bad_alloc`.
std::shared_ptr<std::byte> mapMemory(std::size_t size);

/// Lends out buffers of one size, and makes each only when no other is free. Any thread may call
/// it, and it must outlive its buffers.
class BufferPool {
 public:
  struct GiveBack {
    BufferPool* pool;
    void operator()(std::byte* buffer) const noexcept;
  };
  using Buffer = std::unique_ptr<std::byte, GiveBack>;

  /// With a `device`, the buffers are ones that it can copy to and from.
  BufferPool(std::size_t size, DeviceMemory* device) : size_(size), device_(device) {}

  Buffer take();

 private:
  std::size_t size_;
  DeviceMemory* device_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<std::byte>> all_;
  std::vector<std::byte*> free_;
};

/// Synchronizes each device that it is shown, once, and remembers one of them for its buffers.
class DevicesInUse {
 public:
  void add(DeviceMemory* device);
  DeviceMemory* any() const { return devices_.empty() ? nullptr : devices_.front(); }

 private:
  std::vector<DeviceMemory*> devices_;
};

inline bool isAligned(const void* address, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
}

}  // namespace fermata::detail
