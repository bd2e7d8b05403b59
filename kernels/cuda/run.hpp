#pragma once

#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/queue.hpp"
#include "kernels/operations.hpp"

// Each queues at most three kernels or calls of cuBLAS, and doesn't wait for them.
namespace fermata::kernels::cuda {

void run(Queue& queue, const Zero& op);
void run(Queue& queue, const FillUniform& op);
void run(Queue& queue, Blas& blas, const Matmul& op);
void run(Queue& queue, const AddRows& op);
void run(Queue& queue, const AddTotal& op);
void run(Queue& queue, const Embed& op);
void run(Queue& queue, const EmbedBackward& op);
void run(Queue& queue, const DropAndAdd& op);
void run(Queue& queue, const LayerNorm& op);
void run(Queue& queue, const LayerNormBackward& op);
void run(Queue& queue, const Activate& op);
void run(Queue& queue, const ActivateBackward& op);
void run(Queue& queue, const Attend& op);
void run(Queue& queue, const AttendBackward& op);
void run(Queue& queue, const AttendToHistory& op);
void run(Queue& queue, const RankWords& op);
void run(Queue& queue, const CrossEntropy& op);
void run(Queue& queue, const Adam& op);

}  // namespace fermata::kernels::cuda
