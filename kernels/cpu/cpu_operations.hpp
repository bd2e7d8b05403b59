// This file declares the CPU's implementation of each operation in `kernels/operations.hpp`.

#pragma once

#include "kernels/cpu/multiplier.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/operations.hpp"

namespace fermata::kernels::cpu {

void run(ThreadPool& pool, const Zero& op);
void run(ThreadPool& pool, const FillUniform& op);
void run(ThreadPool& pool, Multipliers& multipliers, const Matmul& op);
void run(ThreadPool& pool, Multipliers& multipliers, const MatmulPair& op);
void run(ThreadPool& pool, const AddRows& op);
void run(ThreadPool& pool, const FinishSums& op);
void run(ThreadPool& pool, const AddTotal& op);
void run(ThreadPool& pool, const DropWords& op);
void run(ThreadPool& pool, const Embed& op);
void run(ThreadPool& pool, const EmbedBackward& op);
void run(ThreadPool& pool, const DropAndAdd& op);
void run(ThreadPool& pool, const AddAndNorm& op);
void run(ThreadPool& pool, const AddAndNormBackward& op);
void run(ThreadPool& pool, const Activate& op);
void run(ThreadPool& pool, const ActivateBackward& op);
void run(ThreadPool& pool, Multipliers& multipliers, const Attend& op);
void run(ThreadPool& pool, Multipliers& multipliers, const AttendBackward& op);
void run(ThreadPool& pool, const HeadWeights& op);
void run(ThreadPool& pool, const AlignmentLoss& op);
void run(ThreadPool& pool, const Ssru& op);
void run(ThreadPool& pool, const SsruBackward& op);
void run(ThreadPool& pool, const AttendToHistory& op);
void run(ThreadPool& pool, const TopK& op);
void run(ThreadPool& pool, const AddLogSoftmax& op);
void run(ThreadPool& pool, const AddGumbelNoise& op);
void run(ThreadPool& pool, const CrossEntropy& op);
void run(ThreadPool& pool, const RoundWeights& op);
void run(ThreadPool& pool, const Adam& op);
void run(ThreadPool& pool, const Quantize& op);

}  // namespace fermata::kernels::cpu
