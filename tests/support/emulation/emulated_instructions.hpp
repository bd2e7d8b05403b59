// This file emulates the instructions that the kernels write in PTX. `device_code.hpp` includes it.

#pragma once

#include "kernels/cuda/instructions.cuh"
#include "support/emulation/bfloat16.hpp"
#include "support/emulation/threads.hpp"

namespace fermata::kernels::cuda {

inline void* dynamicSharedMemory() { return emulation::dynamicSharedMemory().data(); }

inline std::uint32_t pairOf(float low, float high) {
  return emulation::toBfloat16(low) | std::uint32_t{emulation::toBfloat16(high)} << 16;
}

inline void startCopy(Bfloat16* to, const Bfloat16* from) { emulation::startCopy(to, from); }

inline void awaitCopies(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (!emulation::isOmitted(file, line)) emulation::finishCopies();
}

inline Fragment loadMatrix(const Bfloat16* row, bool transposed) {
  emulation::requireSharedVector(row);
  emulation::LoadMatrix mine{&row->bits, transposed};
  emulation::executeInWarp(mine);
  return std::bit_cast<Fragment>(mine.result);
}
inline Fragment ldmatrix(const Bfloat16* row) { return loadMatrix(row, false); }
inline Fragment ldmatrixTransposed(const Bfloat16* row) { return loadMatrix(row, true); }

inline void multiplyAdd(float* sums, const Fragment& a, std::uint32_t b0, std::uint32_t b1) {
  emulation::MultiplyAdd mine{
      std::to_array(a.pairs), {b0, b1}, {sums[0], sums[1], sums[2], sums[3]}};
  emulation::executeInWarp(mine);
  std::memcpy(sums, mine.sums.data(), sizeof mine.sums);
}

}  // namespace fermata::kernels::cuda
