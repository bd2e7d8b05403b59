#include "support/emulation/device_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "support/emulation/machine.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) static_cast<void>(0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) static_cast<void>(0)
#endif

namespace fermata::emulation {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr char kUnwritten = '\xFF';
const std::size_t kPage = ::getpagesize();

std::size_t roundUp(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

/// An allocation ends as close to the end of its pages as alignment allows.
struct Allocation {
  Space space;
  std::size_t bytes;
  char* pages;
  std::size_t pageBytes;
  int device = currentDevice();
  bool isReal = space == Space::Pinned || machine().dry == 0;

  char* start() const { return pages + pageBytes - roundUp(bytes, kAlignment); }
  void setMapped(bool mapped) const {
    if (!isReal) return;
    require(::mprotect(pages, pageBytes, mapped ? PROT_READ | PROT_WRITE : PROT_NONE) == 0,
            "the host can protect memory");
  }
};

std::map<const void*, Allocation, std::greater<>> allocations;
std::int64_t deviceBytes = 0;

/// Returns a file of at least `bytes` bytes of `kUnwritten`. Memory that maps it copy-on-write
/// costs nothing to fill or to protect until it is first used.
int unwrittenFile(std::size_t bytes) {
  static const int file = ::memfd_create("unwritten", MFD_CLOEXEC);
  static std::size_t size = 0;
  static const std::string piece(16 * kPage, kUnwritten);
  for (; size < bytes; size += piece.size()) {
    require(
        ::pwrite(file, piece.data(), piece.size(), static_cast<off_t>(size)) == std::ssize(piece),
        "the host has memory");
  }
  return file;
}

}  // namespace

void* allocate(Space space, std::size_t bytes) {
  const std::int64_t onDevice = space == Space::Device ? static_cast<std::int64_t>(bytes) : 0;
  if (onDevice > machine().memory - deviceBytes) return nullptr;
  const std::size_t pageBytes = roundUp(bytes, kPage);
  const int file = unwrittenFile(onDevice > 0 && machine().dry != 0 ? 0 : pageBytes);
  void* pages = ::mmap(nullptr, pageBytes + kPage, PROT_NONE, MAP_PRIVATE, file, 0);
  require(pages != MAP_FAILED, "the host has memory");

  const Allocation made{space, bytes, static_cast<char*>(pages), pageBytes};
  ASAN_POISON_MEMORY_REGION(pages, made.start() - made.pages);
  ASAN_POISON_MEMORY_REGION(made.start() + bytes, roundUp(bytes, kAlignment) - bytes);
  made.setMapped(space == Space::Pinned);
  allocations.emplace(made.start(), made);
  deviceBytes += onDevice;
  ++counts().resources;
  return made.start();
}

bool deallocate(Space space, void* memory) {
  const auto found = allocations.find(memory);
  if (found == allocations.end() || found->second.space != space) return false;

  const Allocation gone = allocations.extract(found).mapped();
  gone.setMapped(true);
  ASAN_UNPOISON_MEMORY_REGION(gone.pages, gone.pageBytes);
  const auto unwritten = [](char byte) { return byte == kUnwritten; };
  require(!gone.isReal ||
              (std::all_of(gone.pages, gone.start(), unwritten) &&
               std::all_of(gone.start() + gone.bytes, gone.pages + gone.pageBytes, unwritten)),
          "nothing is written outside an allocation");
  ::munmap(gone.pages, gone.pageBytes + kPage);
  if (space == Space::Device) deviceBytes -= static_cast<std::int64_t>(gone.bytes);
  --counts().resources;
  return true;
}

bool holds(Space space, const void* memory, std::size_t bytes, int device) {
  // This is the last one that starts at or before `memory`.
  const auto found = allocations.lower_bound(memory);
  if (found == allocations.end()) return false;
  const Allocation& near = found->second;
  const std::size_t offset = static_cast<const char*>(memory) - near.start();
  return near.space == space && near.device == device && offset + bytes <= near.bytes;
}

std::size_t allocatedBytes() { return deviceBytes; }

void setDeviceMemoryMapped(bool mapped) {
  for (const auto& [start, allocation] : allocations) {
    if (allocation.space == Space::Device) allocation.setMapped(mapped);
  }
}

}  // namespace fermata::emulation
