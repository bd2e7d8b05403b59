#include "kernels/cpu/memory.hpp"

#include <sys/mman.h>

#include <new>

namespace fermata::kernels::cpu {

Memory allocateMemory(std::size_t bytes) {
  // Huge pages make large arrays faster to fault in, to stride through, and to free on a stop.
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  constexpr std::size_t kCacheLine = 64;
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (::posix_memalign(&memory, large ? kHugePage : kCacheLine, bytes) != 0) {
    throw std::bad_alloc();
  }
  if (large) ::madvise(memory, bytes, MADV_HUGEPAGE);
  return Memory(memory);
}

}  // namespace fermata::kernels::cpu
