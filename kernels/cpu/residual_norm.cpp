// This file computes bias, dropout, the residual connection and layer normalisation in one pass,
// and their gradients in another.

#include <cmath>

#include "kernels/cpu/column_sums.hpp"
#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/dropout_mask.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

FERMATA_VECTORISED void normaliseRow(const AddAndNorm& op, int r) {
  const std::size_t size = op.in.cols;
  const float* x = op.sum.row(r);
  const float* scale = op.scale;
  const float* shift = op.shift;
  float* y = op.out.row(r);

  const float mean = sum(x, size) / static_cast<float>(size);
  const float squares = sumOf(size, [=](std::size_t i) { return (x[i] - mean) * (x[i] - mean); });
  const float inverseSigma =
      1 / std::sqrt(squares / static_cast<float>(size) + AddAndNorm::kEpsilon);
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) y[i] = (x[i] - mean) * inverseSigma * scale[i] + shift[i];
  op.moments[r] = {mean, inverseSigma};
}

/// Computes to[i] = term(i) + addend[i]. `addend` may be null.
template <class Term>
FERMATA_ELEMENT void setSums(float* to, const float* addend, std::size_t size, Term term) {
  if (addend == nullptr) {
#pragma omp simd
    for (std::size_t i = 0; i < size; ++i) to[i] = term(i);
    return;
  }
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) to[i] = term(i) + addend[i];
}

/// Let z be the normalised row and g = dy × scale. Then dx = (g − mean(g) − z × mean(g × z)) / σ.
/// The two means remove the parts of g that normalising cancels: a shift, and a stretch along z.
FERMATA_VECTORISED void sumGradient(const AddAndNormBackward& op, int r) {
  const std::size_t size = op.dOut.cols;
  const float* x = op.forward.sum.row(r);
  const float* scale = op.forward.scale;
  const float* dy = op.dOut.row(r);
  const float* dResidual = op.dResidual.data != nullptr ? op.dResidual.row(r) : nullptr;
  float* dx = op.dSum.row(r);
  const float mean = op.forward.moments[r].mean;
  const float inverseSigma = op.forward.moments[r].inverseSigma;

  const auto z = [=](std::size_t i) { return (x[i] - mean) * inverseSigma; };
  if (op.scaleLast) {
    const float shift = sum(dy, size) / static_cast<float>(size);
    const float stretch =
        sumOf(size, [=](std::size_t i) { return dy[i] * z(i); }) / static_cast<float>(size);
    return setSums(dx, dResidual, size, [=](std::size_t i) {
      return (dy[i] - shift - z(i) * stretch) * inverseSigma * scale[i];
    });
  }
  const float shift = dot(dy, scale, size) / static_cast<float>(size);
  const float stretch = sumOf(size, [=](std::size_t i) { return dy[i] * scale[i] * z(i); }) /
                        static_cast<float>(size);
  setSums(dx, dResidual, size, [=](std::size_t i) {
    return (dy[i] * scale[i] - shift - z(i) * stretch) * inverseSigma;
  });
}

/// Adds one row's terms to `sums`, which holds the scale's gradient followed by the shift's.
FERMATA_VECTORISED void addParameterGradients(const AddAndNormBackward& op, int r, float* sums) {
  const int size = op.dOut.cols;
  const float* x = op.forward.sum.row(r);
  const float* dy = op.dOut.row(r);
  const float mean = op.forward.moments[r].mean;
  const float inverseSigma = op.forward.moments[r].inverseSigma;
#pragma omp simd
  for (int c = 0; c < size; ++c) {
    sums[c] += dy[c] * (x[c] - mean) * inverseSigma;
    sums[size + c] += dy[c];
  }
}

}  // namespace

void run(ThreadPool& pool, const AddAndNorm& op) {
  const DropAndAdd firstHalf = op.firstHalf();
  pool.forRowRanges(op.in.rows, op.in.cols, [&](int begin, int end) {
    dropAndAddRows(firstHalf, begin, end);
    for (int r = begin; r < end; ++r) normaliseRow(op, r);
  });
}

void run(ThreadPool& pool, const AddAndNormBackward& op) {
  const int cols = op.dOut.cols;
  const Matrix& dIn = op.dIn.data != nullptr ? op.dIn : op.dSum;
  const Matrix partials =
      sumGroupsOfRows(pool, op.dOut.rows, 3 * cols, [&](int begin, int end, float* sums) {
        for (int r = begin; r < end; ++r) {
          addParameterGradients(op, r, sums);  // This comes first, since `dSum` may be `dOut`.
          sumGradient(op, r);
        }
        dropRows(op.forward.dropout, op.dSum, dIn, begin, end);
        addColumns(dIn.rowRange(begin, end - begin), 0, cols, sums + 2 * cols);
      });
  pool.forColumns(cols, [&](int begin, int end) {
    addColumns(partials, begin, end, op.dScale);
    addColumns(partials.columnRange(cols, cols), begin, end, op.dShift);
    if (op.dBias != nullptr) addColumns(partials.columnRange(2 * cols, cols), begin, end, op.dBias);
  });
}

}  // namespace fermata::kernels::cpu
