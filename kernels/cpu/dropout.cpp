// This file computes dropout, with an optional bias and residual, and the dropout of whole words.
// Masks are never stored: the backward pass generates them again.

#include "kernels/cpu/dropout_mask.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/cpu/cpu_operations.hpp"
#include "kernels/cpu/simd.hpp"

namespace fermata::kernels::cpu {
namespace {

static_assert(std::endian::native == std::endian::little, "draws are read as halves of words");

constexpr std::size_t kBlocks = 32;
constexpr std::size_t kDraws = kBlocks * Dropout::kPerBlock;

/// Applies dropout to the elements from `number` on, as far as `kBlocks` random blocks reach.
/// Returns how many elements it has processed.
FERMATA_VECTORISED std::size_t dropSome(Dropout dropout, std::uint64_t number, std::size_t size,
                                        const float* in, float* out) {
  std::array<std::uint32_t, kBlocks * 4> words;
  for (std::size_t b = 0; b < kBlocks; ++b) {
    const RandomBlock block = randomBlock(dropout.stream, number / Dropout::kPerBlock + b);
    for (std::size_t w = 0; w < 4; ++w) words[4 * b + w] = block.v[w];
  }
  std::array<std::uint16_t, kDraws> draws;
  std::memcpy(draws.data(), words.data(), sizeof draws);

  const std::size_t skipped = number % Dropout::kPerBlock;
  const std::size_t count = std::min(size, kDraws - skipped);
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) out[i] = in[i] * dropout.factor(draws[skipped + i]);
  return count;
}

/// Computes to = a + b. `to` may be the same array as `a`.
FERMATA_VECTORISED void add(const float* a, const float* b, float* to, std::size_t size) {
#pragma omp simd
  for (std::size_t i = 0; i < size; ++i) to[i] = a[i] + b[i];
}

}  // namespace

void applyDropout(const Dropout& dropout, std::size_t first, std::size_t size, const float* in,
                  float* out) {
  if (!dropout.active()) {
    if (out != in) std::copy_n(in, size, out);
    return;
  }
  for (std::size_t done = 0; done < size;) {
    done +=
        dropSome(dropout, dropout.firstElement + first + done, size - done, in + done, out + done);
  }
}

void dropRows(const Dropout& dropout, const Matrix& in, const Matrix& out, int begin, int end) {
  const std::size_t cols = in.cols;
  applyDropout(dropout, begin * cols, (end - begin) * cols, in.row(begin), out.row(begin));
}

void dropAndAddRows(const DropAndAdd& op, int begin, int end) {
  const std::size_t cols = op.in.cols;
  for (int r = begin; op.bias != nullptr && r < end; ++r)
    add(op.in.row(r), op.bias, op.out.row(r), cols);
  dropRows(op.dropout, op.bias != nullptr ? op.out : op.in, op.out, begin, end);
  if (op.addend.data == nullptr) return;
  add(op.out.row(begin), op.addend.row(begin), op.out.row(begin), (end - begin) * cols);
}

void run(ThreadPool& pool, const DropAndAdd& op) {
  pool.forRowRanges(op.in.rows, op.in.cols,
                    [&](int begin, int end) { dropAndAddRows(op, begin, end); });
}

void run(ThreadPool& pool, const DropWords& op) {
  pool.forElements(op.size, [&](std::size_t begin, std::size_t end) {
    for (std::size_t i = begin; i < end; ++i) {
      if (op.dropout.factorAt(i) == 0) op.tokens[i] = kNoToken;
    }
  });
}

}  // namespace fermata::kernels::cpu
