// This file estimates the minimum work of each operation. The estimates limit how much work is
// queued, and the benchmarks report them.

#pragma once

#include <chrono>

#include "kernels/operations.hpp"

namespace fermata::kernels::cuda {

struct Cost {
  const char* family;  ///< The group of kernels under which a profile lists it.
  double bytes = 0;    ///< Bytes of device memory that are read or written outside cuBLAS.
  double flops = 0;
  Type type = Type::Float32;  ///< The type of the operands of those `flops`.
};

Cost costOf(const Operation& operation);

/// Estimates the time on a GPU with this many multiprocessors. The estimate affects only when the
/// host waits, never a result.
std::chrono::nanoseconds estimateTime(const Cost& cost, int multiprocessors);

}  // namespace fermata::kernels::cuda
