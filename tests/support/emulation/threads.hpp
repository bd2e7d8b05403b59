// This file runs a block's threads as fibers. Each warp runs as far as barriers allow before the
// next one starts, and each lane runs as far as its warp allows. A missing barrier therefore gives
// a wrong result.

#pragma once

#include <vector_types.h>

#include <cstdint>
#include <functional>

#include "support/emulation/warp_matrix.hpp"

namespace fermata::emulation {

/// The indices and launch shape of the thread that is running.
struct Position {
  uint3 thread, block;
  dim3 blockShape, gridShape;
};
inline Position position;

/// Runs `kernel` once for each thread.
void runGrid(dim3 grid, dim3 block, std::size_t sharedBytes, const std::function<void()>& kernel);

/// Kernels call the functions from here on. This one is a barrier, which the whole block must reach
/// at the same source `line`.
void waitForBlock(int line);

struct Exchange {
  int lane;                     ///< The caller's lane.
  const std::uint64_t* offers;  ///< The value that each lane has offered.
};
/// Exchanges values between lanes. The whole warp must call it, and `mask` must name all lanes.
Exchange exchangeInWarp(unsigned mask, std::uint64_t offer, int line);

/// The whole warp must call this. `run` is then called once, with each lane's `operands`.
void gatherInWarp(void* operands, void (*run)(Warp<void> lanes));

/// Does a whole warp's instruction at once, which is far quicker than by shuffles.
template <class Instruction>
void executeInWarp(Instruction& mine) {
  gatherInWarp(&mine, [](Warp<void> lanes) {
    std::array<Instruction*, kWarpSize> typed;
    for (int lane = 0; lane < kWarpSize; ++lane)
      typed[lane] = static_cast<Instruction*>(lanes[lane]);
    execute(Warp<Instruction>(typed));
  });
}

/// Emulates cp.async for 16 bytes. The destination becomes NaN at once, and the data arrives only
/// when this thread waits for it.
void startCopy(void* to, const void* from);
void finishCopies();

}  // namespace fermata::emulation
