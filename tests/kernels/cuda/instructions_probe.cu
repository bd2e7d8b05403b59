// This kernel returns the raw results of each PTX instruction, to compare a GPU with the emulation.
#include "kernels/cuda/instructions.cuh"
#include "kernels/cuda/instructions_probe.hpp"

namespace fermata::kernels::cuda {
namespace {

constexpr int kProbedElements = 2 * 16 * 16;

FERMATA_KERNEL(kLanes) probe(const Bfloat16* squares, ProbedLane* lanes) {
  auto* shared = static_cast<Bfloat16*>(dynamicSharedMemory());
  for (int i = 8 * lane(); i < kProbedElements; i += 8 * kLanes)
    startCopy(shared + i, squares + blockIdx.x * kProbedElements + i);
  awaitCopies();
  __syncthreads();

  const Bfloat16* row = shared + lane() % 16 * 16 + lane() / 16 * 8;
  const Fragment a = ldmatrix(row);
  const Fragment b = ldmatrixTransposed(row + kProbedElements / 2);
  ProbedLane& mine = lanes[blockIdx.x * kLanes + lane()];
  for (int p = 0; p < 4; ++p) {
    mine.plain[p] = a.pairs[p];
    mine.transposed[p] = b.pairs[p];
  }
  mine.rounded = pairOf(mine.sums[0], mine.sums[1]);
  multiplyAdd(mine.sums, a, b.pairs[0], b.pairs[1]);
}

}  // namespace

void probeInstructions(Queue& queue, unsigned warps, const Bfloat16* squares, ProbedLane* lanes) {
  launch(queue, probe, {warps, kLanes, kProbedElements * sizeof(Bfloat16)}, squares, lanes);
}

}  // namespace fermata::kernels::cuda
