#include "fermata/message.hpp"

#include <memory_resource>

namespace fermata {
namespace {

/// malloc would return each piece of a gradient to the kernel, and fault it in again for the next
/// piece. The pool is never destroyed, because buffers that MPI may still touch live until the
/// exit. A buffer that is larger than the pool's largest block bypasses the pool.
std::pmr::memory_resource& bufferPool() {
  static auto* const pool =
      new std::pmr::synchronized_pool_resource({.largest_required_pool_block = 1 << 19});
  return *pool;
}

}  // namespace

MessageBuffer::MessageBuffer(std::size_t size)
    : memory_(
          static_cast<std::byte*>(bufferPool().allocate(size, alignof(double))),
          [size](std::byte* memory) { bufferPool().deallocate(memory, size, alignof(double)); }),
      size_(size) {}

}  // namespace fermata
