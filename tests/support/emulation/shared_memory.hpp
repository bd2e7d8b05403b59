// This file emulates shared memory. Blocks run one at a time, so one piece of host memory serves
// them all. Each block finds it full of NaN.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace fermata::emulation {

/// Resets shared memory. Call it before each block, with the size that the launch asked for.
void renewSharedMemory(std::size_t dynamicBytes);

/// Returns the block's dynamic shared memory. An unmapped page follows it.
std::span<std::byte> dynamicSharedMemory();
/// Aborts unless `address` is the start of 16 aligned bytes of dynamic shared memory.
void requireSharedVector(const void* address);

/// Fills a shared variable with NaN when a block first declares it. Each variable has its own
/// `lastBlock`.
void declareShared(void* variable, std::size_t bytes, std::uint64_t& lastBlock);

}  // namespace fermata::emulation
