// This file computes the column sums of a matrix and the total of an array, in a fixed order.

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/cpu/column_sums.hpp"
#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void addEachRow(Matrix in, int begin, int end, float* sums) {
  for (int r = 0; r < in.rows; ++r) {
    const float* row = in.row(r);
#pragma omp simd
    for (int c = begin; c < end; ++c) sums[c] += row[c];
  }
}

FERMATA_VECTORISED double totalOf(const float* x, std::size_t size, bool squares) {
  constexpr std::size_t kSumRun = 1024;  // A float sum of this many terms loses little precision.
  double total = 0;
  for (std::size_t done = 0; done < size; done += kSumRun) {
    const std::size_t count = std::min(kSumRun, size - done);
    total += squares ? dot(x + done, x + done, count) : sum(x + done, count);
  }
  return total;
}

}  // namespace

void addColumns(const Matrix& in, int begin, int end, float* sums) {
  addEachRow(in, begin, end, sums);
}

void run(ThreadPool& pool, const AddRows& op) {
  // A matrix as wide as the logits has enough columns to divide among the threads, and its partial
  // sums would be large. So only narrower ones are first summed in groups of rows.
  constexpr int kWide = 4096;
  const int cols = op.in.cols;
  Matrix partials = op.in;
  if (cols < kWide) {
    partials = sumGroupsOfRows(pool, op.in.rows, cols, [&](int begin, int end, float* sums) {
      addColumns(op.in.rowRange(begin, end - begin), 0, cols, sums);
    });
  }
  pool.forColumns(cols, [&](int begin, int end) { addColumns(partials, begin, end, op.sums); });
}

void run(ThreadPool& /*pool*/, const FinishSums& /*op*/) {}  // The CPU never defers a sum.

void run(ThreadPool& pool, const AddTotal& op) {
  std::array<double, 512> parts{};
  const std::size_t step = std::max(ThreadPool::kPieceElements, op.size / parts.size() + 1);
  const auto addPiece = [&](std::size_t begin, std::size_t end) {
    parts[begin / step] = totalOf(op.in + begin, end - begin, op.squares);
  };
  pool.forPieces(op.size, step, addPiece,
                 op.ignoresStop ? ThreadPool::OnStop::Finish : ThreadPool::OnStop::Abandon);
  *op.total += std::accumulate(parts.begin(), parts.end(), 0.0);
}

}  // namespace fermata::kernels::cpu
