// This file declares the test kernel that runs each PTX instruction of `instructions.cuh`.

#pragma once

#include <cstdint>

#include "kernels/cuda/queue.hpp"
#include "kernels/matrix.hpp"

namespace fermata::kernels::cuda {

/// One lane's inputs to the instructions, and its results.
struct ProbedLane {
  float sums[4];  ///< `pairOf` rounds the first two, and then `multiplyAdd` adds to all four.
  std::uint32_t plain[4];
  std::uint32_t transposed[4];
  std::uint32_t rounded;
};

/// Each warp copies two squares of 16 × 16 to shared memory. It loads the first plainly and the
/// second transposed, and multiplies the first by the left half of the second.
void probeInstructions(Queue& queue, unsigned warps, const Bfloat16* squares, ProbedLane* lanes);

}  // namespace fermata::kernels::cuda
