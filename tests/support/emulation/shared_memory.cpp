#include "support/emulation/shared_memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "support/emulation/machine.hpp"

namespace fermata::emulation {
namespace {

std::uint64_t blocksStarted = 0;
std::span<std::byte> dynamicRoom;

std::byte* endOfDynamicRoom() {
  constexpr std::size_t kRoom = 256 << 10;
  static std::byte* const end = [] {
    void* pages = ::mmap(nullptr, 2 * kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED && ::mprotect(pages, kRoom, PROT_READ | PROT_WRITE) == 0,
            "the host has memory");
    return static_cast<std::byte*>(pages) + kRoom;
  }();
  return end;
}

}  // namespace

void renewSharedMemory(std::size_t dynamicBytes) {
  ++blocksStarted;
  dynamicRoom = {endOfDynamicRoom() - (dynamicBytes + 15) / 16 * 16, dynamicBytes};
  std::memset(dynamicRoom.data(), 0xFF, dynamicBytes);
}

std::span<std::byte> dynamicSharedMemory() { return dynamicRoom; }

void requireSharedVector(const void* address) {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) -
                                reinterpret_cast<std::uintptr_t>(dynamicRoom.data());
  require(offset % 16 == 0 && offset < dynamicRoom.size(),
          "ldmatrix and cp.async are given aligned addresses in shared memory");
}

void declareShared(void* variable, std::size_t bytes, std::uint64_t& lastBlock) {
  if (std::exchange(lastBlock, blocksStarted) != blocksStarted) std::memset(variable, 0xFF, bytes);
}

}  // namespace fermata::emulation
