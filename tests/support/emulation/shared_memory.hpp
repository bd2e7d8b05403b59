#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// Blocks run one at a time, so one piece of host memory serves as the shared memory of them all.
// Each block finds it full of NaN.
namespace fermata::emulation {

/// Comes before each block, with the size that its launch asked for.
void renewSharedMemory(std::size_t dynamicBytes);

/// An unmapped page follows it.
std::span<std::byte> dynamicSharedMemory();
/// That 16 aligned bytes of it start there.
void requireSharedVector(const void* address);

/// Comes with each declaration of a shared variable. `lastBlock` belongs to that variable.
void declareShared(void* variable, std::size_t bytes, std::uint64_t& lastBlock);

}  // namespace fermata::emulation
