// This file allocates aligned host memory for the CPU back end.

#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

namespace fermata::kernels::cpu {

struct Free {
  void operator()(void* memory) const noexcept { std::free(memory); }
};
using Memory = std::unique_ptr<void, Free>;

/// Allocates uninitialised memory, aligned to at least a cache line. Throws `std::bad_alloc`.
Memory allocateMemory(std::size_t bytes);

}  // namespace fermata::kernels::cpu
