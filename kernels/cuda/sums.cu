// This file computes column sums and totals, in two stages and in a fixed order. One launch does
// the second stage of many column sums.
#include <algorithm>

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/patches.cuh"
#include "kernels/cuda/reduce.cuh"

namespace fermata::kernels::cuda {
namespace {

/// A list of column sums, as long as fits in a kernel's 4 KB of parameters.
struct Jobs {
  static constexpr int kMaxJobs = 128;
  PartialSums sums[kMaxJobs];
  int firstBlock[kMaxJobs];
  int count;
};

/// A block handles 32 columns of one job, and its warps divide the parts among them.
FERMATA_KERNEL(kThreads) addParts(const __grid_constant__ Jobs jobs) {
  FERMATA_SHARED(byWarp, float[kWarps][kLanes]);
  const int block = static_cast<int>(blockIdx.x);
  int job = 0;
  for (int step = Jobs::kMaxJobs / 2; step > 0; step /= 2) {
    if (job + step < jobs.count && jobs.firstBlock[job + step] <= block) job += step;
  }
  const PartialSums sums = jobs.sums[job];
  const int col = (block - jobs.firstBlock[job]) * kLanes + lane();
  float sum = 0;
  if (col < sums.cols) {
#pragma unroll 8
    for (int part = warp(); part < sums.count; part += kWarps) sum += sums.part(part)[col];
  }
  byWarp[warp()][lane()] = sum;
  __syncthreads();
  if (warp() != 0 || col >= sums.cols) return;
  for (int w = 1; w < kWarps; ++w) sum += byWarp[w][lane()];
  sums.target[col] += sum;
}

template <class T>
FERMATA_KERNEL(kThreads)
addRows(Matrix in, PartialSums sums) {
  const int col = SummingPatch::column();
  Vec8 sum;
  SummingPatch::forRows(
      col < in.cols ? in.rows : 0, [&](int row) { return load(Place<T>(in, row, col)); },
      [&](int /*row*/, const Packed<T>& x) { sum += unpack(x); });
  writePartial(sums, SummingPatch::part(), SummingPatch::firstColumn(), sum);
}

/// Sums `x` over the block. Only thread 0 gets the result.
FERMATA_DEVICE double sumOfBlock(double x) {
  FERMATA_SHARED(byWarp, double[kWarps]);
  x = warpReduce(x);
  if (lane() == 0) byWarp[warp()] = x;
  __syncthreads();
  for (int w = 1; w < kWarps; ++w) x += byWarp[w];
  return x;
}

constexpr int kTotalRounds = 32;

/// Doubles are slow on most GPUs, so each thread first sums a few terms in float.
FERMATA_KERNEL(kThreads) totalParts(AddTotal op, double* parts) {
  const std::size_t first = std::size_t{blockIdx.x} * kTotalRounds * kThreads + thread();
  float x[kTotalRounds];
#pragma unroll
  for (int round = 0; round < kTotalRounds; ++round) {
    const std::size_t i = first + round * kThreads;
    x[round] = i < op.size ? op.in[i] : 0.0F;
  }
  float sum = 0;
#pragma unroll
  for (const float term : x) sum += op.squares ? term * term : term;
  const double total = sumOfBlock(sum);
  if (thread() == 0) parts[blockIdx.x] = total;
}

FERMATA_KERNEL(kThreads) totalOfParts(const double* parts, int count, double* total) {
  double sum = 0;
#pragma unroll 8
  for (int i = thread(); i < count; i += kThreads) sum += parts[i];
  sum = sumOfBlock(sum);
  if (thread() == 0) *total += sum;
}

}  // namespace

PartialSums newPartials(Queue& queue, unsigned parts, int cols, float* target) {
  if (target == nullptr) return {};
  return {queue.scratch().array<float>(std::size_t{parts} * cols), static_cast<int>(parts), cols,
          target};
}

void deferSums(Queue& queue, std::initializer_list<PartialSums> sums) {
  std::vector<PartialSums>& waiting = queue.waitingSums();
  for (const PartialSums& next : sums) {
    if (next.target == nullptr) continue;
    // Two jobs in one launch must not add to the same target.
    const auto clashes = [&](const PartialSums& other) { return other.target == next.target; };
    if (waiting.size() == Jobs::kMaxJobs || std::any_of(waiting.begin(), waiting.end(), clashes))
      run(queue, FinishSums{});
    waiting.push_back(next);
  }
  // Partial sums don't count towards the workspace, so limit how many can wait. Finishing them
  // early changes no bit of any sum.
  constexpr std::size_t kMaxWaitingFloats = 16 << 20;
  std::size_t floats = 0;
  for (const PartialSums& job : waiting) floats += static_cast<std::size_t>(job.count) * job.cols;
  if (floats > kMaxWaitingFloats) run(queue, FinishSums{});
}

void run(Queue& queue, const FinishSums& /*op*/) {
  Jobs jobs{};
  unsigned blocks = 0;
  for (const PartialSums& sums : queue.waitingSums()) {
    jobs.sums[jobs.count] = sums;
    jobs.firstBlock[jobs.count++] = static_cast<int>(blocks);
    blocks += divideUp(sums.cols, kLanes);
  }
  queue.waitingSums().clear();
  launch(queue, addParts, {blocks}, jobs);
}

void run(Queue& queue, const AddRows& op) {
  SummingPatch::forGrids(op.in.rows, [&](int first, int count) {
    const Matrix in = op.in.rowRange(first, count);
    const LaunchShape shape = SummingPatch::shapeFor(in);
    const PartialSums sums = newPartials(queue, shape.grid.y, in.cols, op.sums);
    withTypeOf(in, [&]<class T>(T) { launch(queue, addRows<T>, shape, in, sums); });
    deferSums(queue, {sums});
  });
}

void run(Queue& queue, const AddTotal& op) {
  const unsigned count = divideUp(op.size, kTotalRounds * kThreads);
  auto* parts = queue.scratch().array<double>(count);
  launch(queue, totalParts, {count}, op, parts);
  launch(queue, totalOfParts, {1}, parts, static_cast<int>(count), op.total);
}

}  // namespace fermata::kernels::cuda
