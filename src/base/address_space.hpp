// Checks for free address space before a call into a library. Some libraries hang when `ulimit -v`
// denies them memory.

#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>

namespace fermata::detail {

inline bool hasAddressSpace(std::size_t bytes) {
  void* trial = ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && ::munmap(trial, bytes) == 0;
}

/// Newer releases of oneTBB deadlock if they can't allocate as they set up their first arena.
inline void requireAddressSpaceForTbb() {
  if (!hasAddressSpace(std::size_t{8} << 20)) throw std::bad_alloc();
}

}  // namespace fermata::detail
