// This file declares the GPU's implementation of each operation in `kernels/operations.hpp`. Each
// function queues a few kernels, and doesn't wait for them.

#pragma once

#include <initializer_list>

#include "kernels/cuda/queue.hpp"
#include "kernels/operations.hpp"

namespace fermata::kernels::cuda {

void run(Queue& queue, const Zero& op);
void run(Queue& queue, const FillUniform& op);
void run(Queue& queue, const AddRows& op);
void run(Queue& queue, const FinishSums& op);
void run(Queue& queue, const AddTotal& op);
void run(Queue& queue, const DropWords& op);
void run(Queue& queue, const Embed& op);
void run(Queue& queue, const EmbedBackward& op);
void run(Queue& queue, const DropAndAdd& op);
void run(Queue& queue, const AddAndNorm& op);
void run(Queue& queue, const AddAndNormBackward& op);
void run(Queue& queue, const Activate& op);
void run(Queue& queue, const ActivateBackward& op);
void run(Queue& queue, const Attend& op);
void run(Queue& queue, const AttendBackward& op);
void run(Queue& queue, const HeadWeights& op);
void run(Queue& queue, const AlignmentLoss& op);
void run(Queue& queue, const Ssru& op);
void run(Queue& queue, const SsruBackward& op);
void run(Queue& queue, const AttendToHistory& op);
void run(Queue& queue, const TopK& op);
void run(Queue& queue, const AddLogSoftmax& op);
void run(Queue& queue, const AddGumbelNoise& op);
void run(Queue& queue, const CrossEntropy& op);
void run(Queue& queue, const RoundWeights& op);
void run(Queue& queue, const Adam& op);
void run(Queue& queue, const Quantize& op);

/// Sets each row of a float32 matrix to `bias`, for a product that then adds to it.
void copyBias(Queue& queue, const float* bias, const Matrix& to);

/// The widest row that a warp can hold in registers. Only float32 rows may be wider, and `runWide`
/// normalises those.
inline constexpr int kMaxNormColumns = 1024;
void runWide(Queue& queue, const AddAndNorm& op);
void runWide(Queue& queue, const AddAndNormBackward& op);

/// These two compute attention in bfloat16, on tensor cores. Heads must be 32, 64 or 128 wide.
void runFlash(Queue& queue, const Attend& op);
void runFlash(Queue& queue, const AttendBackward& op);
/// Returns one of the flash kernels, so that the caller can ask CUDA what it was compiled for.
const void* flashKernel();

/// Allocates memory for the first stage of a column sum. The result is empty if `target` is null.
PartialSums newPartials(Queue& queue, unsigned parts, int cols, float* target);
/// Registers partial sums for `FinishSums` to add up. Call it after launching the kernel that
/// writes them.
void deferSums(Queue& queue, std::initializer_list<PartialSums> sums);

}  // namespace fermata::kernels::cuda
