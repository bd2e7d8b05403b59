#pragma once

#include <chrono>

#include "kernels/operations.hpp"

// The least work that an operation must do. It bounds the queue, and the benchmarks report it.
namespace fermata::kernels::cuda {

struct Cost {
  const char* family;  ///< Of kernels, for a profile.
  double bytes = 0;    ///< Of device memory, read or written outside cuBLAS.
  double flops = 0;
  Type type = Type::Float32;  ///< Of the operands of those `flops`.
};

Cost costOf(const Operation& operation);

/// On a card with so many multiprocessors. It decides only when the host waits, never a result.
std::chrono::nanoseconds estimateTime(const Cost& cost, int multiprocessors);

}  // namespace fermata::kernels::cuda
