#pragma once

// Small matrix products, whose machine code libxsmm generates for this processor.
namespace fermata::kernels::cpu::xsmm {

/// Everything about a product but where its row-major operands lie.
struct Shape {
  int rows, cols, depth;
  int aStride, bStride, cStride;
  bool transposeA;
  bool accumulate;

  bool operator==(const Shape&) const = default;
};

/// libxsmm is column-major, so `b` comes first.
using Kernel = void (*)(const float* b, const float* a, float* c);

/// The columns that a kernel keeps in registers, which are four vectors. It is 0 if there are no
/// kernels: without libxsmm or AVX2, or where a process may not execute what it has written.
int registerColumns();

/// Any thread may call it. The kernel lasts as long as the process, and takes a page of memory.
/// Throws `std::runtime_error`.
Kernel kernelFor(const Shape& shape);

}  // namespace fermata::kernels::cpu::xsmm
