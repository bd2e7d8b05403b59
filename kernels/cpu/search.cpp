// This file computes the operations of a search: attention over cached positions, and the choice
// of words.

#include <algorithm>
#include <cmath>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/softmax.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void attendRowToHistory(const AttendToHistory& op, int row) {
  const int width = op.q.cols / op.heads;
  const float scale = 1 / std::sqrt(static_cast<float>(width));
  const std::int32_t* history = op.history + static_cast<std::size_t>(row) * op.length;
  float* weights = op.scratch + static_cast<std::size_t>(row) * op.heads * op.length;
  for (int first = 0; first < op.q.cols; first += width) {
    for (int i = 0; i < op.length; ++i) {
      weights[i] = scale * dot(op.q.row(row) + first, op.k.row(history[i]) + first, width);
    }
    const float share = 1 / exponentiate(weights, op.length).total;
    float* out = op.out.row(row) + first;
    std::fill_n(out, width, 0.0F);
    for (int i = 0; i < op.length; ++i) {
      const float* value = op.v.row(history[i]) + first;
      const float weight = weights[i] * share;
#pragma omp simd
      for (int c = 0; c < width; ++c) out[c] += weight * value[c];
    }
  }
}

constexpr int kWordsAtOnce = 32;

/// Returns whether all `kWordsAtOnce` numbers at `x` are below `cutoff`. A NaN is not below.
FERMATA_ELEMENT bool allBelow(const float* x, float cutoff) {
  int below = 0;
#pragma omp simd reduction(+ : below)
  for (int i = 0; i < kWordsAtOnce; ++i) below += x[i] < cutoff ? 1 : 0;
  return below == kWordsAtOnce;
}

/// log softmax(x) = x − largest − logTotal
struct LogSoftmax {
  float largest = 0;
  float logTotal = 0;

  FERMATA_ELEMENT LogSoftmax(const float* x, std::size_t size, bool normalise) {
    if (!normalise) return;
    const float top = largest = largestOf(x, size);
    logTotal = std::log(sumOf(size, [=](std::size_t i) { return exponential(x[i] - top); }));
  }
  FERMATA_ELEMENT float of(float logit) const { return logit - largest - logTotal; }
};

FERMATA_VECTORISED void rankRow(const TopK& op, int row) {
  const float* logits = op.logits.row(row);
  const float* x = op.order.data != nullptr ? op.order.row(row) : logits;
  RankedWord* best = op.out + static_cast<std::size_t>(row) * op.count;
  const auto rankAt = [&](int place) { return rankOf(x[best[place].word], best[place].word); };

  // This is an insertion sort. Most words are below the threshold, and never enter it.
  int filled = 0;
  float cutoff = -INFINITY;
  for (std::int32_t word = 0; word < op.logits.cols; ++word) {
    while (word % kWordsAtOnce == 0 && word + kWordsAtOnce < op.logits.cols &&
           allBelow(x + word, cutoff))
      word += kWordsAtOnce;
    if (x[word] < cutoff || op.banned.has(word)) continue;
    const std::uint64_t rank = rankOf(x[word], word);
    if (filled == op.count && rank < rankAt(filled - 1)) continue;
    filled = std::min(filled + 1, op.count);
    int place = filled - 1;
    for (; place > 0 && rankAt(place - 1) < rank; --place) best[place] = best[place - 1];
    best[place].word = word;
    if (filled == op.count) cutoff = x[best[filled - 1].word];
  }

  const LogSoftmax softmax(logits, op.logits.cols, op.normalise);
  for (int i = 0; i < op.count; ++i) best[i].logProbability = softmax.of(logits[best[i].word]);
}

FERMATA_VECTORISED void addLogSoftmax(AddLogSoftmax op, int row) {
  const float* x = op.logits.row(row);
  float* total = op.total.row(row);
  const LogSoftmax softmax(x, op.logits.cols, op.normalise);
  if (!op.accumulate) std::fill_n(total, op.logits.cols, 0.0F);
  for (int i = 0; i < op.logits.cols; ++i) total[i] += op.weight * softmax.of(x[i]);
}

void addNoise(const AddGumbelNoise& op, int row) {
  RandomBlock bits{};
  for (int i = 0; i < op.logits.cols; ++i) {
    if (i % 4 == 0) bits = randomBlock(op.streams[row], i / 4);
    op.out.row(row)[i] = op.logits.row(row)[i] / op.temperature + gumbel(bits.v[i % 4]);
  }
}

}  // namespace

void run(ThreadPool& pool, const AttendToHistory& op) {
  pool.forRows(op.q.rows, op.q.cols * op.length, [&](int row) { attendRowToHistory(op, row); });
}

void run(ThreadPool& pool, const TopK& op) {
  pool.forRows(op.logits.rows, op.logits.cols, [&](int row) { rankRow(op, row); });
}

void run(ThreadPool& pool, const AddLogSoftmax& op) {
  pool.forRows(op.logits.rows, op.logits.cols, [&](int row) { addLogSoftmax(op, row); });
}

void run(ThreadPool& pool, const AddGumbelNoise& op) {
  pool.forRows(op.logits.rows, op.logits.cols, [&](int row) { addNoise(op, row); });
}

}  // namespace fermata::kernels::cpu
