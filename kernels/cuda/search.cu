// This file computes the operations of a search: attention over cached positions, and the choice
// of words.

#include <cfloat>

#include "kernels/cuda/cuda_operations.hpp"
#include "kernels/cuda/eight.cuh"
#include "kernels/cuda/reduce.cuh"
#include "kernels/element.hpp"

namespace fermata::kernels::cuda {
namespace {

/// A warp handles one head of one row. Its lanes divide up first the positions, then the columns.
template <class T>
FERMATA_KERNEL(kThreads)
attendToHistory(AttendToHistory op) {
  // An idle warp must still reach the barrier.
  const bool idle = rowOfWarp() >= op.q.rows * op.heads;
  const int task = idle ? 0 : rowOfWarp();
  const int length = idle ? 0 : op.length;
  const int row = task / op.heads;
  const int width = op.q.cols / op.heads;
  const int first = task % op.heads * width;
  const std::int32_t* history = op.history + static_cast<std::size_t>(row) * op.length;
  float* weights = op.scratch + static_cast<std::size_t>(task) * op.length;

  const T* query = op.q.at<T>(row, first);
  float largest = -FLT_MAX;
  for (int i = lane(); i < length; i += kLanes) {
    const T* key = op.k.at<T>(history[i], first);
    float product = 0;
    for (int c = 0; c < width; ++c) product += widen(query[c]) * widen(key[c]);
    weights[i] = product / sqrtf(static_cast<float>(width));
    largest = fmaxf(largest, weights[i]);
  }
  largest = warpReduce(largest, Max{});
  const auto power = [&](int i) { return exponential(weights[i] - largest); };
  const float total = sumByWarp(length, power);
  for (int i = lane(); i < length; i += kLanes) weights[i] = power(i);
  __syncthreads();
  if (idle) return;

  for (int c = first + lane(); c < first + width; c += kLanes) {
    float sum = 0;
    for (int i = 0; i < length; ++i) sum += weights[i] * widen(*op.v.at<T>(history[i], c));
    narrow(op.out.at<T>(row, c), sum / total);
  }
}

/// log softmax(x) = x − largest − logTotal
struct LogSoftmax {
  float largest = 0;
  float logTotal = 0;

  FERMATA_DEVICE float of(float logit) const { return logit - largest - logTotal; }
};

/// The whole block must call it, and only once.
FERMATA_DEVICE LogSoftmax logSoftmaxOfRow(const float* x, int size) {
  FERMATA_SHARED(shared, float[2][kWarps]);
  float largest = -FLT_MAX;
  for (int i = thread(); i < size; i += kThreads) largest = fmaxf(largest, x[i]);
  largest = blockReduce(shared[0], largest, Max{});
  float total = 0;
  for (int i = thread(); i < size; i += kThreads) total += exponential(x[i] - largest);
  return {largest, logf(blockReduce(shared[1], total))};
}

/// A block handles one row.
FERMATA_KERNEL(kThreads) addLogSoftmax(AddLogSoftmax op) {
  const float* x = op.logits.row(static_cast<int>(blockIdx.x));
  float* total = op.total.row(static_cast<int>(blockIdx.x));
  const LogSoftmax softmax = op.normalise ? logSoftmaxOfRow(x, op.logits.cols) : LogSoftmax{};
  for (int i = thread(); i < op.logits.cols; i += kThreads)
    total[i] = (op.accumulate ? total[i] : 0.0F) + op.weight * softmax.of(x[i]);
}

/// A block handles one row, and a thread four adjacent words, which share their random block.
FERMATA_KERNEL(kThreads) addGumbelNoise(AddGumbelNoise op) {
  const int row = static_cast<int>(blockIdx.x);
  for (int first = 4 * thread(); first < op.logits.cols; first += 4 * kThreads) {
    const RandomBlock bits = randomBlock(op.streams[row], first / 4);
    for (int i = first; i < least(first + 4, op.logits.cols); ++i)
      op.out.row(row)[i] = op.logits.row(row)[i] / op.temperature + gumbel(wordOf(bits, i - first));
  }
}

/// A block handles one row, and reads it once for each word that it picks.
FERMATA_KERNEL(kThreads) topK(TopK op) {
  // The two arrays are used alternately, so that each round needs only one barrier.
  FERMATA_SHARED(ranks, std::uint64_t[2][kWarps]);
  const int size = op.logits.cols;
  const float* logits = op.logits.row(static_cast<int>(blockIdx.x));
  const float* x = op.order.data != nullptr ? op.order.row(static_cast<int>(blockIdx.x)) : logits;
  const LogSoftmax softmax = op.normalise ? logSoftmaxOfRow(logits, size) : LogSoftmax{};

  std::uint64_t last = 0;
  for (int place = 0; place < op.count; ++place) {
    std::uint64_t best = 0;
    for (int i = thread(); i < size; i += kThreads) {
      const std::uint64_t rank = rankOf(x[i], i);
      if ((place == 0 || rank < last) && rank > best && !op.banned.has(i)) best = rank;
    }
    last = blockReduce(ranks[place % 2], best, Max{});
    if (thread() == 0) {
      const std::int32_t word = wordOfRank(last);
      op.out[std::size_t{blockIdx.x} * op.count + place] = {word, softmax.of(logits[word])};
    }
  }
}

}  // namespace

void run(Queue& queue, const AttendToHistory& op) {
  withTypeOf(op.q, [&]<class T>(T) {
    launch(queue, attendToHistory<T>, warpPerRow(op.q.rows * op.heads), op);
  });
}

void run(Queue& queue, const TopK& op) { launch(queue, topK, {dim3(op.logits.rows)}, op); }

void run(Queue& queue, const AddLogSoftmax& op) {
  launch(queue, addLogSoftmax, {dim3(op.logits.rows)}, op);
}

void run(Queue& queue, const AddGumbelNoise& op) {
  launch(queue, addGumbelNoise, {dim3(op.logits.rows)}, op);
}

}  // namespace fermata::kernels::cuda
