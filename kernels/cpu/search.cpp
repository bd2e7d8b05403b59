// This file computes the two operations of beam search: attention over cached positions, and top-k.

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

FERMATA_VECTORISED void rankRow(const TopK& op, int row) {
  const float* x = op.logits.row(row);
  RankedWord* best = op.out + static_cast<std::size_t>(row) * op.count;
  const auto rankAt = [&](int place) { return rankOf(x[best[place].word], best[place].word); };

  // This is an insertion sort. Most words are below the threshold, and never enter it.
  int filled = 0;
  float cutoff = -INFINITY;
  for (std::int32_t word = 0; word < op.logits.cols; ++word) {
    while (word % kWordsAtOnce == 0 && word + kWordsAtOnce < op.logits.cols &&
           allBelow(x + word, cutoff))
      word += kWordsAtOnce;
    if (x[word] < cutoff || word == op.banned) continue;
    const std::uint64_t rank = rankOf(x[word], word);
    if (filled == op.count && rank < rankAt(filled - 1)) continue;
    filled = std::min(filled + 1, op.count);
    int place = filled - 1;
    for (; place > 0 && rankAt(place - 1) < rank; --place) best[place] = best[place - 1];
    best[place].word = word;
    if (filled == op.count) cutoff = x[best[filled - 1].word];
  }

  const float largest = largestOf(x, op.logits.cols);
  const float logTotal =
      std::log(sumOf(op.logits.cols, [=](std::size_t i) { return exponential(x[i] - largest); }));
  for (int i = 0; i < op.count; ++i) best[i].logProbability = x[best[i].word] - largest - logTotal;
}

}  // namespace

void run(ThreadPool& pool, const AttendToHistory& op) {
  pool.forRows(op.q.rows, op.q.cols * op.length, [&](int row) { attendRowToHistory(op, row); });
}

void run(ThreadPool& pool, const TopK& op) {
  pool.forRows(op.logits.rows, op.logits.cols, [&](int row) { rankRow(op, row); });
}

}  // namespace fermata::kernels::cpu
