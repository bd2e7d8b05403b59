#pragma once

#include <vector_types.h>

#include <cstdint>
#include <functional>

#include "support/emulation/warp_matrix.hpp"

// A block's threads are fibers. Each warp runs as far as barriers let it before the next starts,
// and each lane as far as its warp lets it, so a missing barrier gives a wrong result.
namespace fermata::emulation {

/// Of the thread that is running.
struct Position {
  uint3 thread, block;
  dim3 blockShape, gridShape;
};
inline Position position;

/// Runs `kernel` once for each thread.
void runGrid(dim3 grid, dim3 block, std::size_t sharedBytes, const std::function<void()>& kernel);

/// The rest is for a kernel to call. The whole block must come to the barrier on one `line`.
void waitForBlock(int line);

struct Exchange {
  int lane;                     ///< The caller's.
  const std::uint64_t* offers;  ///< Each lane's.
};
/// The whole warp must come to it, and `mask` must say so.
Exchange exchangeInWarp(unsigned mask, std::uint64_t offer, int line);

/// The whole warp must come to it. `run` is then called once, with each lane's `operands`.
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

/// cp.async, of 16 bytes. They turn to NaN at once, and arrive only when this thread waits for
/// them.
void startCopy(void* to, const void* from);
void finishCopies();

}  // namespace fermata::emulation
